//! Scheduled jobs. Every instance runs the scheduler, and each tick runs on exactly one.
//!
//! A lock alone is not enough for that: A can be done at :00.05, and B wake at :00.20 to find the
//! lock free. So the lock keeps a job from overlapping itself, and a claim of the scheduled
//! instant, in Postgres, keeps a tick from running twice.

mod expire_holds;
mod prewarm_stock;
mod schedule;

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

pub use schedule::{Schedule, a_cron};

use crate::{
    domain::Fault,
    lock::Locks,
    shop::{LEASE, LOCK_TIMEOUT, Shop},
    store::{Db, jobs},
};

/// How soon to look again at a job that is paused, is pinned elsewhere, or could not be scheduled.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A long sleep is cut into pieces, so that it follows the database's clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

/// A clock that is set back by less is waited for, so that no tick runs twice.
const CLOCK_SLACK: TimeDelta = TimeDelta::seconds(3);

/// A job is idempotent, and returns a line for its history.
#[derive(Clone)]
pub struct Job {
    pub name: &'static str,
    pub schedule: Schedule,
    run: Work,
}

pub type Work = for<'a> fn(&'a Shop) -> BoxFuture<'a, Result<String, Fault>>;

impl Job {
    pub fn new(name: &'static str, schedule: Schedule, run: Work) -> Self {
        Self { name, schedule, run }
    }

    pub fn expire_holds(schedule: Schedule) -> Self {
        Self::new("expire-holds", schedule, |shop| Box::pin(expire_holds::run(shop)))
    }

    pub fn prewarm_stock(schedule: Schedule) -> Self {
        Self::new("prewarm-stock", schedule, |shop| Box::pin(prewarm_stock::run(shop)))
    }

    /// How long its oldest tick with no success has been due, on whichever instance.
    pub async fn overdue(&self, db: &mut Db) -> Result<Duration, Fault> {
        let [since, now] = jobs::last_success(db, self.name).await?;
        let overdue = self.schedule.after(since).and_then(|due| (now - due).to_std().ok());
        Ok(overdue.unwrap_or_default())
    }
}

pub fn lock_name(job: &str) -> String {
    format!("boxoffice:job:{job}")
}

#[derive(Clone)]
pub struct Scheduler {
    pub shop: Arc<Shop>,
    pub locks: Locks,
    pub instance: String,
}

impl Scheduler {
    /// Runs until `stop`, and finishes the tick that it is in.
    pub async fn keep_running(self, job: Job, stop: CancellationToken) {
        let mut failing = false;
        while !stop.is_cancelled() {
            let turn = self.take_turn(&job).await;
            if let (Err(fault), false) = (&turn, failing) {
                tracing::warn!(job = job.name, %fault, "cannot schedule the job for now");
            }
            failing = turn.is_err();
            stop.run_until_cancelled(tokio::time::sleep(turn.unwrap_or(LOOK_AGAIN))).await;
        }
    }

    /// Runs the latest tick if nobody has, and says how long to sleep. Earlier missed ticks are
    /// skipped. Only the database's clock is read, so this machine's may be wrong.
    async fn take_turn(&self, job: &Job) -> Result<Duration, Fault> {
        let control = &self.shop.backends.store.control;
        let state = jobs::state(&mut control.get().await?, job.name).await?;
        if state.last_tick > state.now + CLOCK_SLACK {
            tracing::warn!(job = job.name, %state.last_tick, "the database's clock was set back");
            jobs::rewind(&mut control.get().await?, job.name, LOCK_TIMEOUT).await?;
        }
        let until_next =
            job.schedule.after(state.now).and_then(|next| (next - state.now).to_std().ok());
        let until_next = until_next.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
        let Some(tick) = job.schedule.latest(state.now).filter(|tick| *tick > state.last_tick)
        else {
            return Ok(until_next);
        };
        let may_run_here =
            !state.paused && state.pinned_to.is_none_or(|name| name == self.instance);
        if !may_run_here {
            return Ok(until_next.min(LOOK_AGAIN));
        }
        match self.run_tick(job, tick).await? {
            true => Ok(Duration::ZERO),
            // Soon, in case the holder has died. At random, so that a split Redlock vote is not
            // repeated.
            false => Ok(Duration::from_millis(rand::random_range(50..=100))),
        }
    }

    /// False if another instance has the lock or the tick.
    async fn run_tick(&self, job: &Job, tick: DateTime<Utc>) -> Result<bool, Fault> {
        let Shop { backends, metrics, .. } = &*self.shop;
        let Some(guard) = self.locks.try_lock(&lock_name(job.name), Duration::ZERO, LEASE).await?
        else {
            return Ok(false);
        };
        let claimed =
            jobs::claim(&mut backends.store.control.get().await?, job.name, tick, &self.instance)
                .await?;
        if claimed {
            let result = tokio::select! {
                biased;
                () = guard.lost() => Err("stopped, because the job's lock was lost".into()),
                result = (job.run)(&self.shop) => result.map_err(|fault| fault.to_string()),
            };
            let label = if result.is_ok() { "succeeded" } else { "failed" };
            metrics.job_runs.get_or_create(&[("job_name", job.name), ("result", label)]).inc();
            if let Err(cause) = &result {
                tracing::warn!(job = job.name, cause, "the job failed");
            }
            let (Ok(line) | Err(line)) = &result;
            jobs::finish(
                &mut backends.store.control.get().await?,
                job.name,
                tick,
                result.is_ok(),
                line,
            )
            .await?;
        }
        guard.release().await?;
        Ok(claimed)
    }
}
