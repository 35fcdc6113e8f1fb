//! Scheduled jobs: where they may run, which ticks are claimed, and how the runs went.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio_postgres::Row;
use utoipa::ToSchema;

use super::connection::Db;
use crate::domain::Fault;

/// How many runs of each job are remembered.
pub const HISTORY: i64 = 100;

pub struct JobState {
    pub pinned_to: Option<String>,
    pub paused: bool,
    pub last_tick: DateTime<Utc>,
    /// By the database's clock, the only one that all instances share.
    pub now: DateTime<Utc>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// The scheduled instant.
    pub tick: DateTime<Utc>,
    pub instance: String,
    pub started_at: DateTime<Utc>,
    /// Null while it runs, and for good if its instance died.
    pub finished_at: Option<DateTime<Utc>>,
    pub succeeded: Option<bool>,
    pub result: Option<String>,
}

impl Run {
    pub fn from_row(row: &Row) -> Result<Self, Fault> {
        Ok(Self {
            tick: row.try_get("tick")?,
            instance: row.try_get("instance")?,
            started_at: row.try_get("started_at")?,
            finished_at: row.try_get("finished_at")?,
            succeeded: row.try_get("succeeded")?,
            result: row.try_get("result")?,
        })
    }
}

pub async fn register(db: &mut Db, job: &str) -> Result<(), Fault> {
    db.write("INSERT INTO jobs (name) VALUES ($1) ON CONFLICT DO NOTHING", &[&job]).await.map(drop)
}

pub async fn state(db: &mut Db, job: &str) -> Result<JobState, Fault> {
    let select = "SELECT pinned_to, paused, last_tick, now() FROM jobs WHERE name = $1";
    let row = db.read(select, &[&job]).await?.pop().ok_or_else(|| {
        Fault::Unavailable(format!("the job `{job}` is missing from the jobs table"))
    })?;
    Ok(JobState {
        pinned_to: row.try_get(0)?,
        paused: row.try_get(1)?,
        last_tick: row.try_get(2)?,
        now: row.try_get(3)?,
    })
}

/// `None` leaves a setting as it is.
pub async fn place(
    db: &mut Db,
    job: &str,
    pinned_to: Option<Option<&str>>,
    paused: Option<bool>,
) -> Result<(), Fault> {
    let update = "UPDATE jobs SET pinned_to = CASE WHEN $2 THEN $3 ELSE pinned_to END,
                                  paused = coalesce($4, paused)
                  WHERE name = $1";
    db.write(update, &[&job, &pinned_to.is_some(), &pinned_to.flatten(), &paused]).await.map(drop)
}

/// True for the one caller that gets to run this tick.
pub async fn claim(
    db: &mut Db,
    job: &str,
    tick: DateTime<Utc>,
    instance: &str,
) -> Result<bool, Fault> {
    let claim = "WITH claimed AS (
                     UPDATE jobs SET last_tick = $2
                     WHERE name = $1 AND last_tick < $2 AND $2 <= now()
                       AND NOT paused AND coalesce(pinned_to, $3) = $3
                     RETURNING name
                 )
                 INSERT INTO job_runs (job, tick, instance) SELECT name, $2, $3 FROM claimed
                 RETURNING true";
    Ok(!db.write(claim, &[&job, &tick, &instance]).await?.is_empty())
}

/// Undoes what was stamped by a clock that has since been set back: the claim, the runs of ticks
/// that are still to come, and the leases of the service's own locks, which a dead holder would
/// otherwise keep until the clock caught up.
pub async fn rewind(db: &mut Db, job: &str, lease: Duration) -> Result<(), Fault> {
    let update = "WITH forgotten AS (
                      DELETE FROM job_runs WHERE job = $1 AND tick > now()
                  ), shortened AS (
                      UPDATE locks SET expires_at = now() + $2 * interval '1 ms'
                      WHERE name LIKE 'boxoffice:%' AND expires_at > now() + $2 * interval '1 ms'
                  )
                  UPDATE jobs SET last_tick = now() WHERE name = $1 AND last_tick > now()";
    db.write(update, &[&job, &(lease.as_millis() as i64)]).await.map(drop)
}

/// The instant since which no tick has succeeded, as far as the history tells, and the time now.
pub async fn last_success(db: &mut Db, job: &str) -> Result<[DateTime<Utc>; 2], Fault> {
    let select = "SELECT coalesce(max(tick) FILTER (WHERE succeeded), min(tick) - interval '1 s',
                                  (SELECT last_tick FROM jobs WHERE name = $1)), now()
                  FROM job_runs WHERE job = $1";
    let row = db.read(select, &[&job]).await?.remove(0);
    Ok([row.try_get(0)?, row.try_get(1)?])
}

/// Records a run's result, and forgets the runs beyond [`HISTORY`].
pub async fn finish(
    db: &mut Db,
    job: &str,
    tick: DateTime<Utc>,
    succeeded: bool,
    result: &str,
) -> Result<(), Fault> {
    let update = "WITH forgotten AS (
                      DELETE FROM job_runs WHERE job = $1 AND tick <= (
                          SELECT tick FROM job_runs WHERE job = $1 ORDER BY tick DESC OFFSET $5 LIMIT 1)
                  )
                  UPDATE job_runs SET finished_at = now(), succeeded = $3, result = $4
                  WHERE job = $1 AND tick = $2";
    db.write(update, &[&job, &tick, &succeeded, &result, &HISTORY]).await.map(drop)
}

/// Newest first.
pub async fn history(db: &mut Db, job: &str) -> Result<Vec<Run>, Fault> {
    let select = "SELECT tick, instance, started_at, finished_at, succeeded, result
                  FROM job_runs WHERE job = $1 ORDER BY tick DESC LIMIT $2";
    db.read(select, &[&job, &HISTORY]).await?.iter().map(Run::from_row).collect()
}
