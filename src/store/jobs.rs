//! Scheduled jobs: where they may run, which ticks are claimed, and how the runs went.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, query};
use utoipa::ToSchema;

use super::Db;
use crate::fault::Fault;

/// How many runs of each job are remembered.
pub const HISTORY: i64 = 100;

#[derive(FromRow)]
pub struct JobState {
    pub pinned_to: Option<String>,
    pub paused: bool,
    pub last_tick: DateTime<Utc>,
    /// By the database's clock, the only one that all instances share.
    pub now: DateTime<Utc>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema, FromRow)]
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

pub async fn register(db: &mut Db, job: &str) -> Result<(), Fault> {
    db.write(query("INSERT INTO jobs (name) VALUES ($1) ON CONFLICT DO NOTHING").bind(job))
        .await
        .map(drop)
}

pub async fn state(db: &mut Db, job: &str) -> Result<JobState, Fault> {
    let state = db.first(query("SELECT *, now() FROM jobs WHERE name = $1").bind(job)).await?;
    state.ok_or_else(|| {
        Fault::Unavailable(format!("the job `{job}` is missing from the jobs table"))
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
    let update =
        query(update).bind(job).bind(pinned_to.is_some()).bind(pinned_to.flatten()).bind(paused);
    db.write(update).await.map(drop)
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
    Ok(!db.write(query(claim).bind(job).bind(tick).bind(instance)).await?.is_empty())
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
    db.write(query(update).bind(job).bind(tick).bind(succeeded).bind(result).bind(HISTORY))
        .await
        .map(drop)
}

/// Newest first.
pub async fn history(db: &mut Db, job: &str) -> Result<Vec<Run>, Fault> {
    db.all(
        query("SELECT * FROM job_runs WHERE job = $1 ORDER BY tick DESC LIMIT $2")
            .bind(job)
            .bind(HISTORY),
    )
    .await
}
