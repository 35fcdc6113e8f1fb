//! Two clients take turns on a Redis lock. Run it with `cargo run --example lock`.

use std::time::Duration;

use anyhow::{Context, ensure};
use boxoffice::{
    lab::cluster::Process,
    lock::{Lease, Locks, Release},
};

const NAME: &str = "nightly-report";

#[tokio::main]
pub async fn main() -> anyhow::Result<()> {
    // A throwaway server. Your program would pass the URL of its own.
    let redis = Process::redis("").await?;
    let (first, second) = (Locks::redis(&redis.url)?, Locks::redis(&redis.url)?);

    // An outage is an error. A lock that is taken is `None`.
    let guard = first.try_lock(NAME, Duration::ZERO, Lease::default()).await?;
    let guard = guard.context("nobody else should hold the lock yet")?;
    println!("first:  holds the lock, and a watchdog renews it");

    ensure!(second.try_lock(NAME, Duration::ZERO, Lease::default()).await?.is_none());
    println!("second: finds it taken, and waits");

    let work = async {
        tokio::select! {
            () = tokio::time::sleep(Duration::from_millis(300)) => println!("first:  is done"),
            () = guard.lost() => println!("first:  has lost the lock, and stops"),
        }
        guard.release().await
    };
    let wait =
        second.try_lock(NAME, Duration::from_secs(10), Lease::Fixed(Duration::from_millis(300)));
    let (_, guard) = tokio::try_join!(work, wait)?;
    let guard = guard.context("the lock should have passed on")?;
    println!("second: holds the lock, on a fixed lease");

    guard.lost().await;
    println!("second: is told that its lease is over");
    let successor = first.try_lock(NAME, Duration::from_secs(10), Lease::default()).await?;
    let successor = successor.context("the lease should have ended")?;
    ensure!(guard.release().await? == Release::NotHeld);
    ensure!(successor.release().await? == Release::Released);
    println!("second: releases too late, which leaves the next holder's lock alone");
    Ok(())
}
