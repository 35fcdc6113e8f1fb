//! The lanes' queues. There is no timer: a batch is whatever arrived while its lane was busy with the
//! last one, so a lone command waits for nothing.
//!
//! With Postgres far away, most commands would wait out a round trip before their own. So the shared
//! lane may then start a second batch beside the first.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use parking_lot::Mutex;
use uuid::Uuid;

use super::pending::Pending;
use crate::domain::Command;

/// Of each of a queue's two lines.
const MAX_BATCH: usize = 1000;
/// Fewer new orders than this are not worth spreading over two batches.
const SMALLEST_SPLIT: usize = 64;
/// Well above what a command costs.
const WORK_PER_COMMAND: Duration = Duration::from_micros(40);
const SMALLEST_SECOND: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Many events in one commit. It never waits long, for a row or for anything else.
    Shared,
    /// One event that is blocked, or has a command that needs its row locked. On Citus, any one event.
    Own(Uuid),
    /// Buyers whose tickets take long to count: of all events, or on Citus of one.
    Patient(Option<Uuid>),
}

impl Lane {
    pub fn event(self) -> Option<Uuid> {
        match self {
            Self::Shared => None,
            Self::Own(event_id) => Some(event_id),
            Self::Patient(event_id) => event_id,
        }
    }

    pub fn is_patient(self) -> bool {
        matches!(self, Self::Patient(_))
    }
}

#[derive(Default)]
struct Queue {
    /// Follow-ups and second rounds, which no crowd of new buyers may hold up.
    ahead: VecDeque<Pending>,
    newcomers: VecDeque<Pending>,
    tasks: usize,
    /// How many newcomers the last batch had.
    last_taken: usize,
    /// Of the lane's batches. It stands for the round trip, without the waits for other instances.
    quickest: Option<Duration>,
    /// How many must wait for a second batch to be worth its cost. `None` allows only one at a time.
    enough_for_second: Option<usize>,
}

impl Queue {
    fn waiting(&self) -> usize {
        self.ahead.len() + self.newcomers.len()
    }

    /// Whether one more batch should start, beside this many that are under way.
    fn is_due(&self, under_way: usize) -> bool {
        let waiting = self.waiting();
        match under_way {
            0 => waiting > 0,
            1 => self.enough_for_second.is_some_and(|enough| waiting >= enough),
            _ => false,
        }
    }
}

/// A lane has an entry exactly while a task works through it. Admission bounds the lengths.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<Lane, Queue>>);

impl Queues {
    /// Returns the lane that the command went to, if that needs another task now.
    pub fn push(&self, lane: Lane, pending: Pending) -> Option<Lane> {
        let mut queues = self.0.lock();
        // Two lanes on one event would only wait for each other.
        let own = Lane::Own(pending.event_id);
        let lane = if lane == Lane::Shared && queues.contains_key(&own) { own } else { lane };

        let queue = queues.entry(lane).or_default();
        match (&pending.command, pending.rounds) {
            (Command::Place(_), 0) => queue.newcomers.push_back(pending),
            _ => queue.ahead.push_back(pending),
        }
        let is_due = queue.is_due(queue.tasks);
        queue.tasks += usize::from(is_due);
        is_due.then_some(lane)
    }

    /// Whether the calling task should take another batch. If not, it must end.
    pub fn goes_on(&self, lane: Lane) -> bool {
        let mut queues = self.0.lock();
        let Some(queue) = queues.get_mut(&lane) else { return false };
        let goes_on = queue.is_due(queue.tasks - 1);
        queue.tasks -= usize::from(!goes_on);
        if queue.tasks == 0 {
            queues.remove(&lane);
        }
        goes_on
    }

    pub fn next_batch(&self, lane: Lane) -> Vec<Pending> {
        let mut queues = self.0.lock();
        let Some(Queue { ahead, newcomers, last_taken, .. }) = queues.get_mut(&lane) else {
            return Vec::new();
        };
        // Left alone, batches swing between large and small, and Postgres and we take turns to idle.
        let even_share =
            (newcomers.len() + *last_taken).div_ceil(2).clamp(SMALLEST_SPLIT, MAX_BATCH);
        *last_taken = newcomers.len().min(even_share);
        ahead.drain(..ahead.len().min(MAX_BATCH)).chain(newcomers.drain(..*last_taken)).collect()
    }

    /// Allows a second batch while a round trip takes longer than all the work at hand, unless seats are
    /// being chosen: two batches would choose the same.
    pub fn note_shared_batch(&self, size: usize, took: Duration, chose_seats: bool) {
        if let Some(queue) = self.0.lock().get_mut(&Lane::Shared) {
            let round_trip = *queue.quickest.insert(took.min(queue.quickest.unwrap_or(took)));
            let work = WORK_PER_COMMAND * (size + queue.waiting()) as u32;
            let pays = round_trip > work && !chose_seats;
            queue.enough_for_second = pays.then_some((size / 2).max(SMALLEST_SECOND));
        }
    }
}
