//! `boxoffice lock` exits as its command did only if it had the lock all along.

use std::time::Duration;

use boxoffice::{
    lab::{cluster::Signal::*, proxy::Network},
    lock::Claim,
    shop::LockKind,
};
use tokio::time::sleep;
use zookeeper_client::Client;

use crate::{support::*, zookeeper::queue};

/// Deletes the row, the keys or the node behind the holder's back.
async fn take_away(site: &Site) {
    if site.kind == LockKind::Zookeeper {
        let path = format!("/{}/{}", site.name, queue(site).await[0]);
        Client::connect(&site.address()).await.unwrap().delete(&path, None).await.unwrap();
    } else {
        let claim = Claim { owner: site.holder().await.unwrap(), ..Claim::new(&site.name, LONG) };
        assert!(site.locks.backend().set_holds(&claim, 0).await.unwrap());
    }
}

#[tokio::test]
async fn a_command_that_ends_well_after_losing_its_lock_gives_75() {
    for flags in [&[][..], &["--lease", "1min"]] {
        on_every_backend(async |site| {
            let script = "trap 'exit 0' USR1; echo ready; while :; do sleep 0.05; done";
            let mut program = site.run(flags, script);
            program.line().await;
            take_away(&site).await;
            program.signal(SIGUSR1);
            program.ends_with(75, "The lock was lost").await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_command_is_stopped_when_its_lock_is_deleted_however_long_the_lease() {
    for flag in ["--watchdog", "--lease"] {
        on_every_backend(async |site| {
            let mut program = site.run(&[flag, "10min"], HOLD);
            let command = program.line().await;
            take_away(&site).await;
            program.ends_with(75, "the command was stopped").await;
            assert!(!is_running(&command));
        })
        .await;
    }
}

#[tokio::test]
async fn a_holder_that_is_cut_off_has_stopped_by_the_time_its_lock_passes_on() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        let slow_to_stop = "trap 'sleep 0.3; exit' TERM; echo $$; sleep 60 & wait";
        let mut program = site.run_as(
            &[BINARY],
            &wire.address,
            &["--watchdog", "6s"],
            &["sh", "-c", slow_to_stop],
        );
        let command = program.line().await;
        wire.set(Network::Silent);
        let _successor = site.take(LONG).await;
        assert!(!is_running(&command));
        program.ends_with(75, "The lock was lost").await;
    })
    .await;
}

#[tokio::test]
async fn a_grant_that_arrives_after_its_lease_starts_no_command() {
    let site = Site::new(LockKind::Zookeeper).await;
    let wire = site.wire().await;
    wire.hold_replies();
    let mut program = site.run_as(&[BINARY], &wire.address, &["--lease", "1ms"], &["true"]);
    until("its node", async || site.holder().await.is_some()).await;
    sleep(Duration::from_millis(1)).await;
    wire.deliver_replies();
    program.ends_with(75, "was not run").await;
}

#[tokio::test]
async fn a_release_whose_reply_is_lost_is_no_loss_of_the_lock() {
    on(&[LockKind::Redis, LockKind::Redlock], async |site| {
        let wire = site.wire().await;
        let mut program = site.run_as(&[BINARY], &wire.address, &[], &["sh", "-c", HOLD]);
        program.line().await;
        wire.proxies.iter().for_each(|proxy| proxy.lose_next_reply_to(&[b"redisson_lock"]));
        program.send("\n").await;
        program.ends_with(0, "").await;
        assert!(wire.proxies.iter().any(|proxy| *proxy.replies_lost().borrow() == 1));
    })
    .await;
}

#[tokio::test]
async fn a_waiter_that_wakes_up_after_its_session_has_expired_does_not_run() {
    let site = Site::new(LockKind::Zookeeper).await;
    let (wire, first) = (site.wire().await, site.take(LONG).await);
    let flags = ["--wait", "1min", "--watchdog", "2s"];
    let mut waiter = site.run_as(&[BINARY], &wire.address, &flags, &["echo", "ran"]);
    until("its node", async || queue(&site).await.len() == 2).await;
    let requests = wire.proxies[0].requests();
    until("its watch", async || wire.proxies[0].requests() > requests + 3).await;

    // It is told that its turn has come, and reads that only when the turn is over.
    waiter.signal(SIGSTOP);
    first.release().await.unwrap();
    let last = site.take(LONG).await;
    waiter.signal(SIGCONT);
    until("its new node", async || queue(&site).await.len() == 2).await;
    last.release().await.unwrap();
    assert_eq!(waiter.line().await, "ran");
    waiter.ends_with(0, "").await;
}
