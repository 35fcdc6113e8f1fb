//! How many writes may wait. This bounds every queue behind it.
//!
//! An event gets another place only while it has fewer than are free. So one crowd takes at most half
//! of a room, and an event with few buyers always finds a place.

use std::collections::{HashMap, hash_map::Entry};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use uuid::Uuid;

use crate::domain::Fault;

/// Those who have an order wait apart from the crowd that wants one.
#[derive(Clone, Copy)]
pub enum Room {
    NewOrders,
    EverythingElse,
}

pub struct Admission {
    places: usize,
    rooms: [Mutex<Occupancy>; 2],
    waiting: Gauge,
}

#[derive(Default)]
struct Occupancy {
    total: usize,
    by_event: HashMap<Uuid, usize>,
}

/// A place, which is free again when this is dropped.
pub struct Admitted<'a> {
    admission: &'a Admission,
    room: Room,
    event_id: Uuid,
}

impl Admission {
    pub fn new(most_per_event: usize, waiting: Gauge) -> Self {
        Self { places: most_per_event.saturating_mul(2), rooms: Default::default(), waiting }
    }

    pub fn admit(&self, event_id: Uuid, room: Room) -> Result<Admitted<'_>, Fault> {
        let Occupancy { total, by_event } = &mut *self.rooms[room as usize].lock();
        if by_event.get(&event_id).copied().unwrap_or(0) >= self.places - *total {
            return Err(Fault::Overloaded);
        }
        *by_event.entry(event_id).or_default() += 1;
        *total += 1;
        self.waiting.inc();
        Ok(Admitted { admission: self, room, event_id })
    }
}

impl Drop for Admitted<'_> {
    fn drop(&mut self) {
        let Occupancy { total, by_event } = &mut *self.admission.rooms[self.room as usize].lock();
        *total -= 1;
        self.admission.waiting.dec();
        if let Entry::Occupied(mut own) = by_event.entry(self.event_id) {
            *own.get_mut() -= 1;
            if *own.get() == 0 {
                own.remove();
            }
        }
    }
}
