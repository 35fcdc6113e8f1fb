//! Waiting for an event to change. However many wait, on however many events, an instance asks
//! Postgres once in a while for all of them, and none of them holds a connection.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::watch, time::sleep};
use uuid::Uuid;

use crate::store::{Pool, events};

/// Polled, because LISTEN does not survive a pooler, and NOTIFY makes all commits take turns.
const POLL: Duration = Duration::from_millis(50);

pub struct Watchers {
    pool: Pool,
    /// Each watched event's version. It is empty exactly while no task polls.
    versions: Mutex<HashMap<Uuid, watch::Sender<i64>>>,
}

impl Watchers {
    pub fn new(pool: Pool) -> Arc<Self> {
        Arc::new(Self { pool, versions: Mutex::default() })
    }

    /// Returns the event's version once it is past this one, or the largest if the event is gone.
    pub async fn past(self: &Arc<Self>, event_id: Uuid, version: i64) -> i64 {
        let mut latest = {
            let mut versions = self.versions.lock();
            if versions.is_empty() {
                tokio::spawn(self.clone().poll());
            }
            versions.entry(event_id).or_insert_with(|| watch::Sender::new(version)).subscribe()
        };
        latest.wait_for(|latest| *latest > version).await.map_or(i64::MAX, |latest| *latest)
    }

    async fn poll(self: Arc<Self>) {
        loop {
            sleep(POLL).await;
            let ids: Vec<Uuid> = {
                let mut versions = self.versions.lock();
                versions.retain(|_, watched| !watched.is_closed());
                versions.keys().copied().collect()
            };
            if ids.is_empty() {
                return;
            }
            let ask = async { events::versions(&mut self.pool.get().await?, &ids).await };
            let Ok(found) = ask.await else { continue };
            let (found, versions): (HashMap<_, _>, _) =
                (found.into_iter().collect(), self.versions.lock());
            for id in &ids {
                let now = found.get(id).copied().unwrap_or(i64::MAX);
                versions[id].send_if_modified(|known| std::mem::replace(known, now) != now);
            }
        }
    }
}
