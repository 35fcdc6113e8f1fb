//! State kept by event, in memory that does not grow with the number of events.

use std::{collections::HashMap, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use uuid::Uuid;

/// One shared value for each event, which exists only while someone is using it.
pub struct PerEvent<T> {
    make: Box<dyn Fn() -> T + Send + Sync>,
    /// Each value, and how many are using it.
    values: Mutex<HashMap<Uuid, (Arc<T>, usize)>>,
}

pub struct InUse<'a, T> {
    owner: &'a PerEvent<T>,
    event_id: Uuid,
    value: Arc<T>,
}

impl<T> PerEvent<T> {
    pub fn new(make: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self { make: Box::new(make), values: Mutex::default() }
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
