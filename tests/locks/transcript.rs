//! What a claim's transcript says was sent.

use std::time::Duration;

use boxoffice::{
    lock::{Claim, Lease, RedisLink, Transcript},
    shop::LockKind::{self, *},
};
use tokio::time::sleep;

use crate::support::*;

fn recorded(site: &Site, lease: Lease) -> (Claim, Transcript) {
    let transcript = Transcript::default();
    (Claim { transcript: Some(transcript.clone()), ..Claim::new(&site.name, lease) }, transcript)
}

/// How each command of an uncontended acquire begins, and how the release does.
fn beginnings(kind: LockKind) -> (&'static [&'static str], &'static str) {
    match kind {
        Postgres => (&["INSERT INTO"], "DELETE FROM"),
        Redis => (&["EVALSHA <acquire> 1 test:"], "EVALSHA <release> 1 test:"),
        RedisSetnx => (&["SET test:"], "EVALSHA <release> 1 test:"),
        Redlock => (&["5 × EVALSHA <acquire>"], "5 × EVALSHA <release>"),
        Zookeeper => (&["create -e -s /test:", "ls /test:"], "delete /test:"),
    }
}

#[tokio::test]
async fn the_acquire_and_the_release_are_recorded_with_their_values_and_no_renewal_is() {
    on_every_backend(async |site| {
        assert!(!site.is_taken().await);
        let (claim, transcript) = recorded(&site, Lease::Renewed(BRIEF));
        let (owner, (acquire, release)) = (claim.owner.clone(), beginnings(site.kind));
        let guard = site.locks.try_claim(claim, PATIENCE).await.unwrap().unwrap();
        let acquired = transcript.take();
        for (sent, beginning) in acquired.iter().zip(acquire) {
            assert!(sent.summary.starts_with(beginning), "{sent:?}");
        }
        assert!(acquired.len() >= acquire.len());

        sleep(BRIEF / 2).await;
        assert_eq!(transcript.take(), []);
        guard.release().await.unwrap();
        let [released] = &transcript.take()[..] else { panic!("a release is one command") };
        assert!(released.summary.starts_with(release), "{released:?}");

        for sent in [&acquired[0], released] {
            assert!(sent.text.contains(&site.name) && sent.text.contains(&owner), "{sent:?}");
            assert!(sent.summary.contains(&format!("{}…", &owner[..6])), "{sent:?}");
            assert!(!sent.summary.contains('\n') && sent.summary.len() < 120, "{sent:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_recorded_script_is_the_one_that_the_server_ran() {
    let site = Site::new(Redis).await;
    let (claim, transcript) = recorded(&site, Lease::Fixed(Duration::from_secs(60)));
    let _guard = site.locks.try_claim(claim, NO_WAIT).await.unwrap().unwrap();
    let text = transcript.take().remove(0).text;
    let (command, script) = text.split_once("\n-- which runs:\n").unwrap();
    let hash = command.split(' ').nth(1).unwrap();
    assert_eq!(redis::Script::new(script).get_hash(), hash);
    assert!(command.ends_with(" 60000"), "{command}");

    let mut exists = redis::cmd("SCRIPT");
    exists.arg("EXISTS").arg(hash);
    let link = RedisLink::new(&site.address()).unwrap();
    assert_eq!(link.send::<Vec<bool>>(&exists, Some(&transcript)).await.unwrap(), [true]);
    assert_eq!(transcript.take().last().unwrap().text, format!("SCRIPT EXISTS {hash}"));
}
