//! What an instance needs to know of Citus, which does all the routing: that it is there, and which
//! events share a worker. That is only to keep a silent worker from holding up the others.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use uuid::Uuid;

/// An event that has moved counts against its old worker for this long.
const REMEMBER_FOR: Duration = Duration::from_secs(10);
const MOST_EVENTS: usize = 100_000;

/// By the id of its group in `pg_dist_node`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Worker(pub(super) i32);

impl Worker {
    /// For a statement that needs them all, or a Postgres that has none.
    pub const ALL: Self = Self(-1);
}

/// Shared by an instance's pools.
pub(super) struct Citus {
    is_there: AtomicBool,
    workers: Cache<Uuid, (Worker, Instant)>,
}

impl Default for Citus {
    fn default() -> Self {
        Self { is_there: AtomicBool::new(false), workers: Cache::new(MOST_EVENTS) }
    }
}

impl Citus {
    pub fn is_there(&self) -> bool {
        self.is_there.load(Relaxed)
    }

    /// A database can be distributed under a running instance, and then stays so.
    pub fn notice(&self) {
        self.is_there.store(true, Relaxed);
    }

    pub fn worker_of(&self, event_id: Uuid) -> Option<Worker> {
        let recent = self.workers.get(&event_id).filter(|(_, at)| at.elapsed() < REMEMBER_FOR);
        recent.map(|(worker, _)| worker)
    }

    pub fn remember(&self, event_id: Uuid, worker: Worker) {
        self.workers.insert(event_id, (worker, Instant::now()));
    }
}

/// Lets no worker have more than half of a pool's connections.
pub(super) struct Quotas {
    each: usize,
    by_worker: Mutex<HashMap<Worker, Arc<Semaphore>>>,
}

impl Quotas {
    pub fn of(connections: usize) -> Self {
        Self { each: (connections / 2).max(1), by_worker: Mutex::default() }
    }

    pub async fn take(&self, worker: Worker) -> OwnedSemaphorePermit {
        let new = || Arc::new(Semaphore::new(self.each));
        let quota = self.by_worker.lock().entry(worker).or_insert_with(new).clone();
        quota.acquire_owned().await.expect("it is never closed")
    }
}
