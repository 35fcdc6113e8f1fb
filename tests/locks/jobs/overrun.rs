//! A job that outlasts its ticks and its lease. These schedulers run inside the test.

use std::time::Duration;

use boxoffice::{
    jobs::{Job, Schedule, Scheduler, Work},
    lock::Locks,
    shop::{Backends, LOCK_TIMEOUT, Shop},
    store::jobs::{self, Run},
};
use chrono::DateTime;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::Office;
use crate::support::*;

const OUTLASTS_A_LEASE: Work = |_| {
    Box::pin(async {
        sleep(LOCK_TIMEOUT + Duration::from_millis(700)).await;
        Ok("done".into())
    })
};
const NEVER_ENDS: Work = |_| Box::pin(std::future::pending());

/// One scheduler for each of these locks.
async fn schedule_slow_job(office: &Office, locks: [Locks; 2], work: Work) -> JoinSet<()> {
    let schedule = Schedule { cron: "* * * * * *".parse().unwrap(), zone: chrono_tz::UTC };
    let job = Job::new("slow", schedule, work);
    let shop = Shop::new(Backends::open(&office.addresses, 1).await.unwrap(), false);
    jobs::register(&mut shop.backends.store.control.get().await.unwrap(), job.name).await.unwrap();
    let schedulers = locks.into_iter().zip(["a", "b"]).map(|(locks, name)| {
        let scheduler = Scheduler { shop: shop.clone(), locks, instance: name.into() };
        scheduler.keep_running(job.clone(), CancellationToken::new())
    });
    schedulers.collect()
}

async fn lock_table(office: &Office) -> Locks {
    Locks::postgres(office.addresses.database_url.as_ref().unwrap()).await.unwrap()
}

async fn runs(office: &Office, count: usize) -> Vec<Run> {
    let all = async || office.runs("slow", DateTime::UNIX_EPOCH).await;
    until("more runs", async || all().await.len() >= count).await;
    all().await
}

#[tokio::test]
async fn a_job_never_overlaps_itself_and_skips_the_ticks_that_it_missed() {
    let office = Office::new().await;
    let locks = [lock_table(&office).await, lock_table(&office).await];
    let _schedulers = schedule_slow_job(&office, locks, OUTLASTS_A_LEASE).await;
    let runs = runs(&office, 2).await;
    assert_eq!(runs[0].result.as_deref(), Some("done"));
    assert!(runs[0].finished_at.unwrap() <= runs[1].started_at);
    assert!((runs[1].tick - runs[0].tick).num_seconds() > 1);
}

#[tokio::test]
async fn with_the_claim_but_no_shared_lock_a_job_overlaps_itself() {
    let (office, elsewhere) = (Office::new().await, Office::new().await);
    let locks = [lock_table(&office).await, lock_table(&elsewhere).await];
    let _schedulers = schedule_slow_job(&office, locks, NEVER_ENDS).await;
    assert_eq!(runs(&office, 2).await[0].finished_at, None);
}

#[tokio::test]
async fn a_job_that_loses_its_lock_is_stopped() {
    let office = Office::new().await;
    let locks = [lock_table(&office).await, lock_table(&office).await];
    let _schedulers = schedule_slow_job(&office, locks, NEVER_ENDS).await;
    runs(&office, 1).await;
    office.execute("DELETE FROM locks").await;
    until("its end", async || runs(&office, 1).await[0].finished_at.is_some()).await;
    let first = runs(&office, 1).await.remove(0);
    assert_eq!(first.succeeded, Some(false));
    assert!(first.result.unwrap().contains("lock was lost"));
}
