//! Waiting for an event to change. However many wait, on however many events, an instance asks
//! Postgres once in a while for all of them, and none of them holds a connection. On Citus it asks
//! about each worker's events apart, so that one that is down stops no other's readers.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use uuid::Uuid;

use crate::{
    domain::Fault,
    store::{Pool, Worker, events},
};

/// Polled, because LISTEN does not survive a pooler, and NOTIFY makes all commits take turns.
const POLL: Duration = Duration::from_millis(50);

type Versions = HashMap<Uuid, watch::Sender<i64>>;

pub struct Watchers {
    pool: Pool,
    /// Each watched event's version. A worker has an entry exactly while a task polls it.
    watched: Mutex<HashMap<Worker, Versions>>,
}

impl Watchers {
    pub fn new(pool: Pool) -> Arc<Self> {
        Arc::new(Self { pool, watched: Mutex::default() })
    }

    /// Returns the event's version once it is past this one, or the largest if the event is gone.
    pub async fn past(self: &Arc<Self>, event_id: Uuid, version: i64) -> Result<i64, Fault> {
        let worker = self.pool.worker_of(event_id).await?;
        let mut latest = {
            let mut watched = self.watched.lock();
            let versions = watched.entry(worker).or_insert_with(|| {
                tokio::spawn(self.clone().poll(worker));
                Versions::new()
            });
            versions.entry(event_id).or_insert_with(|| watch::Sender::new(version)).subscribe()
        };
        Ok(latest.wait_for(|latest| *latest > version).await.map_or(i64::MAX, |latest| *latest))
    }

    async fn poll(self: Arc<Self>, worker: Worker) {
        loop {
            sleep(POLL).await;
            let Some(ids) = self.still_watched(worker) else { return };
            let ask = async { events::versions(&mut self.pool.get_on(worker).await?, &ids).await };
            let Ok(found) = ask.await else { continue };
            let found: HashMap<_, _> = found.into_iter().collect();
            let versions = &self.watched.lock()[&worker];
            for id in &ids {
                let now = found.get(id).copied().unwrap_or(i64::MAX);
                versions[id].send_if_modified(|known| std::mem::replace(known, now) != now);
            }
        }
    }

    /// `None` ends the worker's task.
    fn still_watched(&self, worker: Worker) -> Option<Vec<Uuid>> {
        let mut watched = self.watched.lock();
        let versions = watched.get_mut(&worker)?;
        versions.retain(|_, version| !version.is_closed());
        if versions.is_empty() {
            watched.remove(&worker);
            return None;
        }
        Some(versions.keys().copied().collect())
    }
}
