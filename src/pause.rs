//! Pause points: how the lab holds one buyer inside the real strategy code, and lets it go on one
//! step at a time. An ordinary buyer has no [`Stepper`], and passes each point with one `if`.

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::{
    domain::Answer,
    fault::Fault,
    lock::{Claim, Locks},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Point {
    Arrived,
    /// Someone else has the lock.
    Blocked,
    Locked,
    /// Something was checked outside Postgres.
    Checked,
    Read,
    Written,
    Committed,
    /// The write did not happen.
    Rejected,
    Released,
    Answered,
}

impl std::fmt::Display for Point {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What a buyer has just done.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    pub point: Point,
    /// The statement in short, with this buyer's values.
    pub statement: String,
    /// The SQL exactly as sent, where the statement shortens it.
    pub sql: Option<String>,
    /// What the buyer now believes.
    pub belief: String,
}

impl Step {
    pub fn new(point: Point, statement: impl Into<String>, belief: impl Into<String>) -> Self {
        Self { point, statement: statement.into(), sql: None, belief: belief.into() }
    }

    pub fn with_sql(self, sql: &str) -> Self {
        Self { sql: Some(sql.split_whitespace().collect::<Vec<_>>().join(" ")), ..self }
    }
}

#[derive(Clone)]
pub enum Progress {
    Running,
    Paused(Step),
    Finished(Result<Answer, Fault>),
}

pub struct Stepper {
    pub progress: watch::Sender<Progress>,
    go_on: Notify,
    /// In place of the strategy's own lease time.
    pub lease: Option<Duration>,
    /// The Postgres process that serves this buyer, to ask whether it waits for a lock.
    pub postgres_pid: Mutex<Option<i32>>,
    /// The distributed lock that this buyer last took.
    pub lock: Mutex<Option<(Locks, Claim)>>,
}

impl Stepper {
    pub fn new(lease: Option<Duration>) -> Self {
        let progress = watch::Sender::new(Progress::Running);
        Self {
            progress,
            go_on: Notify::new(),
            lease,
            postgres_pid: Mutex::default(),
            lock: Mutex::default(),
        }
    }

    /// Lets a paused buyer run to its next point. Does nothing to one that is not paused.
    pub fn resume(&self) {
        let was_paused = self.progress.send_if_modified(|progress| {
            let paused = matches!(progress, Progress::Paused(_));
            if paused {
                *progress = Progress::Running;
            }
            paused
        });
        if was_paused {
            self.go_on.notify_one();
        }
    }
}

/// A pause point. `step` is only built for a stepped buyer.
pub async fn pause(stepper: Option<&Stepper>, step: impl FnOnce() -> Step) {
    if let Some(stepper) = stepper {
        stepper.progress.send_replace(Progress::Paused(step()));
        stepper.go_on.notified().await;
    }
}
