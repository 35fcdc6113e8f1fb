//! What this instance last knew of each event. Every commit checks what it takes from here, so a
//! stale or missing entry costs a round trip and nothing else.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync};
use tokio::time::Instant;
use uuid::Uuid;

use super::buyers::Buyers;
use crate::{
    domain::{Books, Event, Hall},
    store::halls::SeatMap,
};

const EVENT_BYTES: u64 = 32 << 20;
const SEAT_MAP_BYTES: u64 = 160 << 20;
const BLOCKED_FOR: Duration = Duration::from_secs(30);
const MOST_APART: usize = 10_000;

pub struct Known {
    pub event: Event,
    /// A recent time by the database's clock.
    pub seen_at: DateTime<Utc>,
}

/// Why an event is kept out of the shared lane for now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apart {
    /// Something holds its row.
    Blocked,
    /// Other instances are choosing seats too, so every expectation would fail.
    Contended,
}

pub struct Cache {
    pub(super) buyers: Buyers,
    events: Mutex<unsync::Cache<Uuid, Arc<Known>, Bytes>>,
    seat_maps: Mutex<unsync::Cache<Uuid, SeatMap, Bytes>>,
    apart: Mutex<unsync::Cache<Uuid, (Apart, Instant)>>,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            buyers: Buyers::default(),
            events: unsync::Cache::with_weighter(EVENT_BYTES, Bytes).into(),
            seat_maps: unsync::Cache::with_weighter(SEAT_MAP_BYTES, Bytes).into(),
            apart: unsync::Cache::new(MOST_APART).into(),
        }
    }
}

impl Cache {
    pub fn event(&self, id: Uuid) -> Option<Arc<Known>> {
        self.events.lock().get(&id).cloned()
    }

    /// Books with no orders in them. A seated event's have no hall unless its map is as new.
    pub fn books(&self, id: Uuid) -> Option<Books> {
        let known = self.event(id)?;
        Some(Books::new(known.event.clone(), known.seen_at, self.hall(&known.event)))
    }

    /// The hall of the event as it is here.
    pub fn hall(&self, event: &Event) -> Option<Hall> {
        let map = event.is_seated().then(|| self.seat_map(event.id)).flatten();
        map.filter(|map| map.shows(event)).map(|map| map.hall)
    }

    pub fn seat_map(&self, id: Uuid) -> Option<SeatMap> {
        self.seat_maps.lock().get(&id).cloned()
    }

    pub fn remember(&self, event: Event, seen_at: DateTime<Utc>, hall: Option<Hall>) {
        if let Some(hall) = hall {
            self.remember_seat_map(event.id, SeatMap::of(&event, hall));
        }
        self.events.lock().insert(event.id, Arc::new(Known { event, seen_at }));
    }

    pub fn remember_seat_map(&self, id: Uuid, map: SeatMap) {
        let mut maps = self.seat_maps.lock();
        if maps.peek(&id).is_none_or(|known| known.version <= map.version) {
            maps.insert(id, map);
        }
    }

    pub fn forget(&self, id: Uuid) {
        self.events.lock().remove(&id);
        self.seat_maps.lock().remove(&id);
    }

    pub(super) fn apart(&self, id: Uuid) -> Option<Apart> {
        let apart = self.apart.lock();
        apart.peek(&id).filter(|(_, until)| *until > Instant::now()).map(|(why, _)| *why)
    }

    pub fn is_blocked(&self, id: Uuid) -> bool {
        self.apart(id) == Some(Apart::Blocked)
    }

    /// It counts as blocked until it is next written, or has been left alone for a while.
    pub fn block(&self, id: Uuid) {
        self.set_apart(id, Apart::Blocked, BLOCKED_FOR);
    }

    pub fn unblock(&self, id: Uuid) {
        self.apart.lock().remove_if(&id, |(why, _)| *why == Apart::Blocked);
    }

    pub(super) fn set_apart(&self, id: Uuid, why: Apart, time: Duration) {
        self.apart.lock().insert(id, (why, Instant::now() + time));
    }
}

/// Weighs entries by roughly the memory that they take.
#[derive(Clone)]
struct Bytes;

impl Weighter<Uuid, Arc<Known>> for Bytes {
    fn weight(&self, _: &Uuid, known: &Arc<Known>) -> u64 {
        let types = known.event.types.iter().map(|kind| 128 + kind.name.len());
        (400 + known.event.name.len() + types.sum::<usize>()) as u64
    }
}

impl Weighter<Uuid, SeatMap> for Bytes {
    fn weight(&self, _: &Uuid, map: &SeatMap) -> u64 {
        4096 + map.hall.bytes() as u64
    }
}
