//! What every backend must do.

use std::{cell::Cell, time::Duration};

use boxoffice::{
    lab::proxy::Network,
    lock::{Attempt, Claim, Lease, Release},
    shop::LockKind,
};
use futures_util::future::join_all;
use tokio::{
    sync::Barrier,
    time::{Instant, sleep, timeout},
};

use crate::support::*;

const CLIENTS: usize = 4;
const ROUNDS: usize = 10;

/// Clients read a counter, pause, and write it back plus one. None writes until `together` have read.
async fn count(site: &Site, together: usize, lock_of: impl Fn(usize) -> String) -> usize {
    let (counter, have_read) = (Cell::new(0), Barrier::new(together));
    let clients = join_all((0..CLIENTS).map(|_| site.client())).await;
    let work = clients.iter().enumerate().map(async |(client, locks)| {
        for _ in 0..ROUNDS {
            let guard = take(locks, &lock_of(client), LONG).await;
            let read = counter.get();
            soon("the other clients' reads", have_read.wait()).await;
            sleep(Duration::from_millis(10)).await;
            counter.set(read + 1);
            assert_eq!(guard.release().await.unwrap(), Release::Released);
        }
    });
    join_all(work).await;
    counter.get()
}

#[tokio::test]
async fn no_update_is_lost_under_one_lock() {
    on_every_backend(async |site| {
        assert_eq!(count(&site, 1, |_| site.name.clone()).await, CLIENTS * ROUNDS);
    })
    .await;
}

#[tokio::test]
async fn updates_are_lost_when_each_client_has_a_lock_of_its_own() {
    on_every_backend(async |site| {
        let own_lock = |client: usize| format!("{}:{client}", site.name);
        assert_eq!(count(&site, CLIENTS, own_lock).await, ROUNDS);
    })
    .await;
}

#[tokio::test]
async fn the_owner_is_the_acquisition_and_not_the_task_or_client() {
    on_every_backend(async |site| {
        let first = site.take(LONG).await;
        let first_owner = first.claim().owner.clone();
        assert_eq!(site.holder().await.as_ref(), Some(&first_owner));
        assert!(site.is_taken().await);
        first.release().await.unwrap();
        assert_ne!(site.take(LONG).await.claim().owner, first_owner);
    })
    .await;
}

#[tokio::test]
async fn any_text_is_a_name_and_names_are_independent() {
    on_every_backend(async |site| {
        let endings =
            ["", "a", "A", "/", "/a", "//a", "/..", "/x__lock__", " {é} 票'\"; *", "🎫\n"];
        let names = endings.map(|ending| format!("{}{ending}", site.name));
        let mut guards = Vec::new();
        for name in names.iter().rev() {
            let guard = site.locks.try_lock(name, NO_WAIT, LONG).await.unwrap();
            guards.push(guard.unwrap_or_else(|| panic!("{name:?} should be free")));
            assert!(is_taken(&site.locks, name).await, "{name:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_waiter_gives_up_at_its_deadline_and_leaves_nothing_behind() {
    on_every_backend(async |site| {
        let (guard, waiter) = (site.take(LONG).await, site.client().await);
        let (wait, started) = (Duration::from_millis(300), Instant::now());
        let outcome = soon("the deadline", waiter.try_lock(&site.name, wait, LONG)).await;
        assert!(outcome.unwrap().is_none() && started.elapsed() >= wait);
        guard.release().await.unwrap();
        site.take(LONG).await;
    })
    .await;
}

#[tokio::test]
async fn a_release_wakes_the_waiter_on_the_backends_that_need_not_poll() {
    on(&[LockKind::Redis, LockKind::Zookeeper], async |site| {
        let (guard, waiter) = (site.take(LONG).await, site.client().await);
        let claim = Claim::new(&site.name, LONG);
        let attempt = async || match waiter.backend().acquire(&claim).await.unwrap() {
            Attempt::Taken { wake: Some(wake), .. } => wake,
            _ => panic!("it should be told to wait"),
        };
        if site.kind == LockKind::Redis {
            soon("the subscription", attempt().await).await;
        }
        let mut wake = attempt().await;
        assert!(timeout(Duration::from_millis(100), &mut wake).await.is_err());
        guard.release().await.unwrap();
        soon("the wake-up", wake).await;
    })
    .await;
}

#[tokio::test]
async fn an_endless_wait_or_lease_is_accepted() {
    on_every_backend(async |site| {
        let guard =
            site.locks.try_lock(&site.name, Duration::MAX, Lease::Fixed(Duration::MAX)).await;
        let guard = guard.unwrap().unwrap();
        assert!(site.is_taken().await && !guard.is_lost());
    })
    .await;
}

#[tokio::test]
async fn an_outage_is_an_error_and_the_client_recovers_from_it() {
    for outage in [Network::Cut, Network::Silent] {
        on_every_backend(async |site| {
            let wire = site.wire().await;
            wire.set(outage);
            assert!(
                soon("an error", wire.locks.try_lock(&site.name, PATIENCE, LONG)).await.is_err()
            );
            wire.set(Network::Cut);
            wire.set(Network::Working);
            take(&wire.locks, &site.name, LONG).await;
        })
        .await;
    }
}

#[tokio::test]
async fn others_stay_out_until_every_hold_is_released() {
    on_every_backend(async |site| {
        let first = site.take(LONG).await;
        let second = first.reenter().await.unwrap().unwrap();
        let third = second.reenter().await.unwrap().unwrap();
        for guard in [first, third, second] {
            assert!(site.is_taken().await);
            assert_eq!(guard.release().await.unwrap(), Release::Released);
        }
        site.take(LONG).await;
    })
    .await;
}

#[tokio::test]
async fn the_watchdog_renews_for_as_long_as_any_hold_is_left() {
    on_every_backend(async |site| {
        let first = site.take(Lease::Renewed(BRIEF)).await;
        let second = first.reenter().await.unwrap().unwrap();
        first.release().await.unwrap();
        assert!(site.locks.try_lock(&site.name, BRIEF * 3 / 2, LONG).await.unwrap().is_none());
        assert!(!second.is_lost());
        assert_eq!(second.release().await.unwrap(), Release::Released);
    })
    .await;
}

#[tokio::test]
async fn a_stranger_can_neither_release_nor_renew() {
    on_every_backend(async |site| {
        let (guard, stranger) = (site.take(LONG).await, Claim::new(&site.name, LONG));
        let backend = site.locks.backend();
        assert!(!backend.set_holds(&stranger, 0).await.unwrap());
        assert!(!backend.set_holds(&stranger, 2).await.unwrap());
        assert!(!backend.renew(&stranger).await.unwrap());
        assert_eq!(guard.release().await.unwrap(), Release::Released);
    })
    .await;
}

#[tokio::test]
async fn a_holder_is_told_when_its_lock_is_taken_away() {
    on_every_backend(async |site| {
        let guard = site.take(Lease::Renewed(BRIEF)).await;
        assert!(site.locks.backend().set_holds(guard.claim(), 0).await.unwrap());
        soon("the loss", guard.lost()).await;
        assert!(guard.reenter().await.unwrap().is_none());
        assert_eq!(guard.release().await.unwrap(), Release::NotHeld);
    })
    .await;
}

#[tokio::test]
async fn a_holder_that_is_cut_off_is_told_and_its_lock_passes_on() {
    on_every_backend(async |site| {
        let wire = site.wire_with_session(BRIEF).await;
        let guard = take(&wire.locks, &site.name, Lease::Renewed(BRIEF)).await;
        wire.set(Network::Silent);
        let _successor = site.take(LONG).await;
        // Its timer may be due in this very millisecond, and not have fired yet.
        timeout(Duration::from_millis(50), guard.lost()).await.expect("it should know by now");
    })
    .await;
}

#[tokio::test]
async fn a_dropped_guard_is_released_even_from_another_thread() {
    on_every_backend(async |site| {
        drop(site.take(LONG).await);
        let guard = site.take(LONG).await;
        std::thread::spawn(move || drop(guard)).join().unwrap();
        site.take(LONG).await;
    })
    .await;
}

#[tokio::test]
async fn an_acquire_cancelled_at_any_point_leaves_nothing_held() {
    on_every_backend(async |site| {
        let client = site.client().await;
        for contended in [false, true] {
            for delay in [0, 1, 2, 4, 8, 30].map(Duration::from_millis) {
                let holder = if contended { Some(site.take(LONG).await) } else { None };
                drop(timeout(delay, client.try_lock(&site.name, Duration::MAX, LONG)).await);
                drop(holder);
                site.take(LONG).await.release().await.unwrap();
            }
        }
        site.until_free().await;
    })
    .await;
}

#[tokio::test]
async fn only_zookeeper_has_shared_locks() {
    on_every_backend(async |site| {
        let outcome = site.locks.try_lock_shared(&site.name, NO_WAIT, LONG).await;
        assert_eq!(outcome.is_ok(), site.kind == LockKind::Zookeeper);
    })
    .await;
}
