//! Redlock with some of its servers dead, frozen or slow.

use std::time::Duration;

use boxoffice::{
    lab::{
        cluster::{Process, Signal},
        proxy::{Network, Proxy},
    },
    lock::{self, Attempt, Claim, Lease, Locks, RedisLink, Release},
    shop::LockKind,
};
use futures_util::future::try_join_all;
use redis::cmd;

use crate::support::*;

async fn five_servers() -> (Vec<Process>, Vec<String>) {
    let servers = try_join_all((0..5).map(|_| Process::redis(""))).await.unwrap();
    let urls = servers.iter().map(|server| server.url.clone()).collect();
    (servers, urls)
}

#[tokio::test]
async fn it_works_with_two_of_five_dead_or_frozen_and_is_an_error_with_three() {
    for fault in [Signal::SIGKILL, Signal::SIGSTOP] {
        let (servers, urls) = five_servers().await;
        let (ours, theirs) = (Locks::redlock(&urls).unwrap(), Locks::redlock(&urls).unwrap());
        let from_before = take(&ours, "before", Lease::Renewed(BRIEF)).await;
        for url in &urls {
            let (link, exists) =
                (RedisLink::new(url).unwrap(), cmd("EXISTS").arg("before").clone());
            until("every server's grant", async || link.command(&exists).await.unwrap()).await;
        }

        servers[..2].iter().for_each(|server| server.signal(fault));
        assert!(theirs.try_lock("before", BRIEF * 5 / 4, LONG).await.unwrap().is_none());
        assert!(!from_before.is_lost());
        // If each round waited for the frozen servers to time out, these would take minutes.
        soon("200 rounds", async {
            for _ in 0..200 {
                let guard = ours.try_lock("name", NO_WAIT, LONG).await.unwrap().unwrap();
                assert!(is_taken(&theirs, "name").await);
                assert_eq!(guard.release().await.unwrap(), Release::Released);
            }
        })
        .await;

        servers[2].signal(fault);
        let error = ours.try_lock("name", PATIENCE, LONG).await.err().unwrap();
        assert!(error.0.contains("only 2 of 5 servers answered"), "{error}");
        soon("the loss", from_before.lost()).await;
    }
}

#[tokio::test]
async fn a_lock_outlives_a_restart_of_every_server_in_turn_but_not_of_a_majority_at_once() {
    let (mut servers, urls) = five_servers().await;
    let run = || {
        let words = [BINARY, "lock", "--backend", "redlock", "name", "--", "sh", "-c", HOLD];
        Program::start(&words, &[("REDLOCK_URLS", &urls.join(","))])
    };
    let has_key = async |server: &Process| {
        RedisLink::new(&server.url).unwrap().command(cmd("EXISTS").arg("name")).await.unwrap()
    };
    let mut holder = run();
    holder.line().await;
    for server in &mut servers {
        server.restart().await.unwrap();
        until("the key's return", async || has_key(server).await).await;
    }
    run().ends_with(75, "held by someone else").await;

    servers[..3].iter_mut().for_each(Process::crash);
    try_join_all(servers[..3].iter_mut().map(Process::restart)).await.unwrap();
    holder.ends_with(75, "The lock was lost").await;
}

#[tokio::test]
async fn a_minority_is_no_grant_and_is_handed_back() {
    let site = Site::new(LockKind::Redlock).await;
    let singly: Vec<Locks> =
        site.cluster.redlock.iter().map(|server| Locks::redis(&server.url).unwrap()).collect();
    let mut rivals = Vec::new();
    for server in &singly[..2] {
        rivals.push(take(server, &site.name, LONG).await);
    }
    assert!(!site.is_taken().await);

    rivals.push(take(&singly[2], &site.name, LONG).await);
    assert!(site.is_taken().await);
    for server in &singly[3..] {
        take(server, &site.name, LONG).await;
    }
}

#[tokio::test]
async fn a_majority_that_comes_after_the_lease_is_no_grant() {
    let site = Site::new(LockKind::Redlock).await;
    let (wire, lease) = (site.wire().await, Duration::from_millis(50));
    lock::finish_releases(Duration::from_millis(200)).await;
    let before = wire.proxies[0].requests();
    wire.hold_replies();
    let late = async {
        until("the requests", async || wire.proxies[0].requests() > before).await;
        tokio::time::sleep(lease * 2).await;
        wire.deliver_replies();
    };
    let (outcome, ()) =
        tokio::join!(wire.locks.try_lock(&site.name, NO_WAIT, Lease::Fixed(lease)), late);
    assert!(!matches!(outcome, Ok(Some(_))));
}

#[tokio::test]
async fn a_release_does_not_overtake_its_acquire_on_a_slow_server() {
    let (servers, mut urls) = five_servers().await;
    let proxy = Proxy::to(servers[0].port()).await.unwrap();
    urls[0] = proxy.in_front_of(&urls[0]);
    let (locks, slow) = (Locks::redlock(&urls).unwrap(), RedisLink::new(&servers[0].url).unwrap());
    let scripts_run = async || {
        let stats: String = slow.command(cmd("INFO").arg("commandstats")).await.unwrap();
        ["hexists", "hsetnx"].map(|command| stats.contains(&format!("cmdstat_{command}:")))
    };
    // It learns the release script alone, so there an acquire takes two more round trips.
    locks.backend().set_holds(&Claim::new("name", LONG), 0).await.unwrap();
    until("the release script", async || scripts_run().await[0]).await;
    locks.backend().holder("name").await.unwrap();

    proxy.hold_replies(true);
    take(&locks, "name", LONG).await.release().await.unwrap();
    proxy.hold_replies(false);
    until("the late acquire", async || scripts_run().await[1]).await;
    until("its release", async || !slow.command::<bool>(cmd("EXISTS").arg("name")).await.unwrap())
        .await;
}

#[tokio::test]
async fn a_holder_with_a_bare_majority_does_not_give_up_over_one_silent_server() {
    let site = Site::new(LockKind::Redlock).await;
    let wire = site.wire().await;
    let mut rivals = Vec::new();
    for server in &site.cluster.redlock[..2] {
        rivals.push(take(&Locks::redis(&server.url).unwrap(), &site.name, LONG).await);
    }
    let (backend, claim) = (wire.locks.backend(), Claim::new(&site.name, LONG));
    until("a grant", async || matches!(backend.acquire(&claim).await, Ok(Attempt::Granted { .. })))
        .await;
    wire.proxies[2].set(Network::Cut);
    assert!(backend.renew(&claim).await.is_err(), "an error is tried again, and a no is final");
    wire.proxies[2].set(Network::Working);
    assert!(backend.renew(&claim).await.unwrap());
}

#[test]
fn one_server_named_three_times_is_refused() {
    let error = Locks::redlock(&vec!["redis://127.0.0.1".to_owned(); 3]).err().unwrap();
    assert!(error.to_string().contains("at least 3 different servers"));
}
