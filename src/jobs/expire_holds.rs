//! Puts the tickets of overdue holds back on sale.

use std::time::Duration;

use uuid::Uuid;

use crate::{
    backends::Backends,
    fault::Fault,
    store::{Store, events, orders},
};

/// Holds per transaction: few enough that sales get the event's row in between.
const CHUNK: i64 = 10_000;
const HALF_A_TICK: Duration = Duration::from_millis(500);

pub async fn run(backends: &Backends) -> Result<String, Fault> {
    let store = &backends.store;
    let mut expired = expire_overdue(store).await?;
    // Cron has no tick shorter than a second. A second pass halves a hold's longest wait.
    let next = orders::next_expiry(&mut store.batches.get().await?).await?;
    if next.is_some_and(|wait| wait < HALF_A_TICK) {
        tokio::time::sleep(HALF_A_TICK).await;
        expired += expire_overdue(store).await?;
    }
    Ok(format!("expired {expired} holds"))
}

async fn expire_overdue(store: &Store) -> Result<i64, Fault> {
    let (mut expired, mut blocked) = (0, Vec::new());
    loop {
        let due =
            orders::events_with_overdue_holds(&mut store.batches.get().await?, &blocked, CHUNK)
                .await?;
        // Halve any set of events that cannot be locked, so that a blocked event delays no other.
        let mut sets = vec![due.as_slice()];
        let mut more = false;
        while let Some(set) = sets.pop().filter(|set| !set.is_empty()) {
            match (expire_chunk(store, set).await, set) {
                (Ok(count), _) => {
                    expired += count;
                    more |= count == CHUNK;
                }
                (Err(Fault::Busy(_)), [event]) => blocked.push(*event),
                (Err(Fault::Busy(_)), _) => sets.extend(set.chunks(set.len().div_ceil(2))),
                (Err(fault), _) => return Err(fault),
            }
            more |= set.len() < due.len() || blocked.contains(&set[0]);
        }
        if !more {
            return Ok(expired);
        }
    }
}

async fn expire_chunk(store: &Store, event_ids: &[Uuid]) -> Result<i64, Fault> {
    let mut db = store.batches.get().await?;
    db.begin(events::BEGIN_IMPATIENTLY).await?;
    events::lock(&mut db, event_ids).await?;
    let expired = orders::expire_holds(&mut db, event_ids, CHUNK).await?;
    db.commit().await?;
    Ok(expired)
}
