//! State kept by event, in memory that does not grow with the number of events.

use std::{collections::HashMap, ops::Deref, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

/// One shared value for each event, which exists only while someone is using it.
pub struct PerEvent<T> {
    make: fn() -> T,
    /// Each value, and how many are using it.
    values: Mutex<HashMap<Uuid, (Arc<T>, usize)>>,
}

pub struct InUse<'a, T> {
    owner: &'a PerEvent<T>,
    event_id: Uuid,
    value: Arc<T>,
}

impl<T> PerEvent<T> {
    pub fn new(make: fn() -> T) -> Self {
        Self { make, values: Mutex::default() }
    }

    pub fn get(&self, event_id: Uuid) -> InUse<'_, T> {
        let mut values = self.values.lock();
        let (value, users) = values.entry(event_id).or_insert_with(|| (Arc::new((self.make)()), 0));
        *users += 1;
        InUse { owner: self, event_id, value: value.clone() }
    }
}

impl<T> Deref for InUse<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for InUse<'_, T> {
    fn drop(&mut self) {
        let mut values = self.owner.values.lock();
        match values.get_mut(&self.event_id) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(values.remove(&self.event_id)),
        }
    }
}

/// Hints about events, all forgotten a few times a second. A wrong one only costs a detour.
pub struct Hints<T>(Mutex<(Instant, HashMap<Uuid, T>)>);

const HINT_LIFE: Duration = Duration::from_millis(250);

impl<T> Default for Hints<T> {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }
}

impl<T: Copy> Hints<T> {
    pub fn get(&self, event_id: Uuid) -> Option<T> {
        let (since, hints) = &mut *self.0.lock();
        if !hints.is_empty() && since.elapsed() > HINT_LIFE {
            hints.clear();
        }
        hints.get(&event_id).copied()
    }

    pub fn set(&self, event_id: Uuid, hint: T) {
        let (since, hints) = &mut *self.0.lock();
        if hints.is_empty() {
            *since = Instant::now();
        }
        hints.insert(event_id, hint);
    }
}
