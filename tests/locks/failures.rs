//! Failures that were reported of other lock libraries. Those of one backend are in its own file.

use std::time::Duration;

use boxoffice::{
    lab::{cluster::Process, proxy::Network},
    lock::{Attempt, Claim, Lease, Locks, Release},
    shop::LockKind::{self, *},
};
use chrono::Utc;
use tokio::time::sleep;

use crate::support::*;

/// The backends whose locks expire. A ZooKeeper node lasts as long as its session.
const LEASED: [LockKind; 4] = [Postgres, Redis, RedisSetnx, Redlock];

#[tokio::test]
async fn an_acquire_interrupted_in_flight_is_released_and_never_renewed() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        wire.hold_replies();
        tokio::select! {
            _ = wire.locks.try_lock(&site.name, NO_WAIT, LONG) => panic!("no reply should come"),
            () = until("a grant on the server", async || site.holder().await.is_some()) => {}
        }
        wire.deliver_replies();
        site.until_free().await;
    })
    .await;
}

#[tokio::test]
async fn an_acquire_that_times_out_is_taken_back_when_the_server_answers_again() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        wire.hold_replies();
        assert!(wire.locks.try_lock(&site.name, NO_WAIT, LONG).await.is_err());
        // The first try at taking it back fails too.
        wire.set(Network::Cut);
        sleep(Duration::from_millis(200)).await;
        assert!(site.holder().await.is_some());
        wire.deliver_replies();
        wire.set(Network::Working);
        site.until_free().await;
    })
    .await;
}

#[tokio::test]
async fn an_acquire_that_is_sent_again_makes_one_hold() {
    on_every_backend(async |site| {
        let (backend, claim) = (site.locks.backend(), Claim::new(&site.name, LONG));
        for _ in 0..2 {
            assert!(matches!(backend.acquire(&claim).await.unwrap(), Attempt::Granted { .. }));
        }
        assert!(backend.set_holds(&claim, 0).await.unwrap());
        assert_eq!(site.holder().await, None);
    })
    .await;
}

#[tokio::test]
async fn an_acquire_whose_reply_is_lost_is_sent_again_and_makes_one_hold() {
    on(&[Redis, RedisSetnx, Redlock, Zookeeper], async |site| {
        let wire = site.wire().await;
        wire.proxies.iter().for_each(|proxy| proxy.lose_next_reply_to(&[b"test:"]));
        let guard = wire.locks.try_lock(&site.name, NO_WAIT, LONG).await.unwrap().unwrap();
        assert!(wire.proxies.iter().any(|proxy| *proxy.replies_lost().borrow() == 1));
        assert_eq!(guard.release().await.unwrap(), Release::Released);
        assert_eq!(site.holder().await, None);
    })
    .await;
}

#[tokio::test]
async fn after_a_release_fails_renewal_stops_and_the_lock_expires() {
    on_every_backend(async |site| {
        let wire = site.wire().await;
        let guard = take(&wire.locks, &site.name, Lease::Renewed(BRIEF)).await;
        wire.set(Network::Cut);
        assert!(guard.release().await.is_err());
        assert!(site.holder().await.is_some());
        wire.set(Network::Working);
        site.until_free().await;
    })
    .await;
}

#[tokio::test]
async fn a_failed_renewal_is_tried_again() {
    on(&LEASED, async |site| {
        let (wire, lease) = (site.wire().await, Duration::from_secs(3));
        let guard = take(&wire.locks, &site.name, Lease::Renewed(lease)).await;
        wire.set(Network::Cut);
        sleep(lease / 2).await;
        wire.set(Network::Working);
        assert!(site.locks.try_lock(&site.name, lease * 2 / 3, LONG).await.unwrap().is_none());
        assert!(!guard.is_lost());
    })
    .await;
}

#[tokio::test]
async fn after_renewal_has_failed_later_locks_on_that_name_still_renew() {
    on_every_backend(async |site| {
        let wire = site.wire_with_session(BRIEF).await;
        let lost = take(&wire.locks, &site.name, Lease::Renewed(BRIEF)).await;
        wire.set(Network::Cut);
        soon("the loss", lost.lost()).await;
        site.until_free().await;
        wire.set(Network::Working);

        let later = take(&wire.locks, &site.name, Lease::Renewed(BRIEF)).await;
        assert_eq!(lost.release().await.unwrap(), Release::NotHeld);
        assert!(site.locks.try_lock(&site.name, BRIEF * 5 / 4, LONG).await.unwrap().is_none());
        assert!(!later.is_lost());
    })
    .await;
}

#[tokio::test]
async fn the_call_after_a_redis_restart_works() {
    let mut redis = Process::redis("").await.unwrap();
    for locks in [Locks::redis(&redis.url).unwrap(), Locks::redis_setnx(&redis.url).unwrap()] {
        let forgotten = take(&locks, "name", LONG).await;
        assert!(is_taken(&locks, "name").await);
        redis.restart().await.unwrap();
        let guard = locks.try_lock("name", NO_WAIT, LONG).await.unwrap().unwrap();
        assert_eq!(forgotten.release().await.unwrap(), Release::NotHeld);
        assert_eq!(guard.release().await.unwrap(), Release::Released);
    }
}

#[tokio::test]
async fn a_postgres_lock_outlives_a_crash_of_the_server() {
    let mut postgres = Process::postgres(None).await.unwrap();
    let locks = Locks::postgres(&postgres.url).await.unwrap();
    let guard = take(&locks, "name", LONG).await;
    postgres.restart().await.unwrap();
    until("an answer", async || locks.backend().holder("name").await.is_ok()).await;
    assert!(is_taken(&locks, "name").await);
    assert_eq!(guard.release().await.unwrap(), Release::Released);
}

#[tokio::test]
async fn a_clock_that_is_minutes_ahead_takes_no_live_lock() {
    let (binary, _folder) = clock_ahead().await;
    on_every_backend(async |site| {
        let run =
            || site.run_as(&[&binary], &site.address(), &["--wait", "300ms"], &["date", "+%s"]);
        let guard = site.take(LONG).await;
        run().ends_with(75, "held by someone else").await;
        assert_eq!(guard.release().await.unwrap(), Release::Released);

        let mut ahead = run();
        assert!(ahead.line().await.parse::<i64>().unwrap() > Utc::now().timestamp() + 500);
        ahead.ends_with(0, "").await;
    })
    .await;
}

#[tokio::test]
async fn a_holder_that_overruns_its_lease_leaves_its_successors_lock_alone() {
    on_every_backend(async |site| {
        let late = site.take(Lease::Fixed(Duration::from_secs(1))).await;
        let successor = site.take(LONG).await;
        soon("the loss", late.lost()).await;
        assert!(late.reenter().await.unwrap().is_none());
        assert_eq!(late.release().await.unwrap(), Release::NotHeld);
        assert_eq!(site.holder().await.as_ref(), Some(&successor.claim().owner));
    })
    .await;
}
