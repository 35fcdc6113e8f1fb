//! The lanes' queues. There is no timer: a batch is whatever arrived while its lane was busy with the
//! last one, so a lone command waits for nothing.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use uuid::Uuid;

use super::pending::Pending;
use crate::domain::Command;

/// Of each of a queue's two lines.
const MAX_BATCH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Many events in one commit. It never waits long, for a row or for anything else.
    Shared,
    /// One event that is blocked, or has a command that needs its row locked.
    Own(Uuid),
    /// Buyers whose tickets take long to count.
    Patient,
}

#[derive(Default)]
struct Queue {
    /// Follow-ups and second rounds, which no crowd of new buyers may hold up.
    ahead: VecDeque<Pending>,
    newcomers: VecDeque<Pending>,
}

/// A lane has an entry exactly while a task works through it. Admission bounds the lengths.
#[derive(Default)]
pub struct Queues(Mutex<HashMap<Lane, Queue>>);

impl Queues {
    /// Returns the lane that the command went to, if that needs a task now.
    pub fn push(&self, lane: Lane, pending: Pending) -> Option<Lane> {
        let mut queues = self.0.lock();
        // Two lanes on one event would only wait for each other.
        let own = Lane::Own(pending.event_id);
        let lane = if lane == Lane::Shared && queues.contains_key(&own) { own } else { lane };

        let mut is_new = false;
        let queue = queues.entry(lane).or_insert_with(|| {
            is_new = true;
            Queue::default()
        });
        match (&pending.command, pending.rounds) {
            (Command::Place(_), 0) => queue.newcomers.push_back(pending),
            _ => queue.ahead.push_back(pending),
        }
        is_new.then_some(lane)
    }

    /// True if the lane's queue is empty. Its task must end then.
    pub fn close_if_empty(&self, lane: Lane) -> bool {
        let mut queues = self.0.lock();
        let queue = queues.get(&lane);
        let is_empty = queue.is_none_or(|it| it.ahead.is_empty() && it.newcomers.is_empty());
        if is_empty {
            queues.remove(&lane);
        }
        is_empty
    }

    pub fn next_batch(&self, lane: Lane) -> Vec<Pending> {
        let mut queues = self.0.lock();
        let lines = queues.get_mut(&lane).map(|queue| [&mut queue.ahead, &mut queue.newcomers]);
        let mut batch = Vec::new();
        for line in lines.into_iter().flatten() {
            batch.extend(line.drain(..line.len().min(MAX_BATCH)));
        }
        batch
    }
}
