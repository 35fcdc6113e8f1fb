//! Pause points: how the lab holds one buyer inside the real strategy code, and lets it go on one
//! step at a time. An ordinary buyer has no [`Stepper`], and passes each point with one `if`.

use std::{
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::{
    engine::Reply,
    lock::{Claim, Locks, Sent, Transcript},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Point {
    Arrived,
    /// It waits for the next batch.
    Queued,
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
    /// What it sent since its last step, in short, with its values.
    pub statement: String,
    /// The same in full.
    pub sql: Option<String>,
    /// What the buyer now believes.
    pub belief: String,
}

impl Step {
    pub fn new(point: Point, statement: impl Into<String>, belief: impl Into<String>) -> Self {
        Self { point, statement: statement.into(), sql: None, belief: belief.into() }
    }

    /// For a timeline whose line for `wait` has shown the statement already.
    pub fn after_waiting_at(self, wait: &Self) -> Self {
        match self.statement.strip_prefix(&wait.statement) {
            Some(rest) => Self { statement: format!("(the wait ends){rest}"), ..self },
            None => self,
        }
    }
}

#[derive(Clone)]
pub enum Progress {
    Running,
    Paused(Step),
    Finished(Box<Reply>),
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
    /// Gets each command before it is sent, so that one that waits or fails is there too.
    pub transcript: Transcript,
    /// What has been taken from the transcript, and is in no step yet.
    unshown: Mutex<Vec<Sent>>,
    /// The locks outside Postgres that it has taken and not let go.
    pub locks_held: AtomicU32,
    /// Whether its open transaction has taken a lock.
    pub holds_in_postgres: AtomicBool,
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
            transcript: Transcript::default(),
            unshown: Mutex::default(),
            locks_held: AtomicU32::new(0),
            holds_in_postgres: AtomicBool::new(false),
        }
    }

    /// As far as the buyer knows.
    pub fn holds_a_lock(&self) -> bool {
        self.locks_held.load(Relaxed) > 0 || self.holds_in_postgres.load(Relaxed)
    }

    /// A step with all that was sent since the last pause.
    pub fn step(&self, point: Point, belief: impl Into<String>) -> Step {
        let mut sent = self.unshown.lock();
        sent.extend(self.transcript.take());
        let join =
            |part: fn(&Sent) -> &str, gap| sent.iter().map(part).collect::<Vec<_>>().join(gap);
        let sql = Some(join(|sent| &sent.text, ";\n")).filter(|sql| !sql.is_empty());
        Step { point, statement: join(|sent| &sent.summary, "; "), sql, belief: belief.into() }
    }

    pub async fn pause(&self, point: Point, belief: impl Into<String>) {
        let step = self.step(point, belief);
        self.unshown.lock().clear();
        self.progress.send_replace(Progress::Paused(step));
        self.go_on.notified().await;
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
