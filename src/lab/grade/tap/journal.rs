//! What all taps have seen, and the traps that are set in them.

use std::collections::HashSet;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{sync::oneshot, time::Instant};

use super::statement::Statement;

/// A statement, and what became of it.
#[derive(Clone)]
pub struct Entry {
    pub statement: Statement,
    pub instance: usize,
    pub connection: u64,
    /// The Postgres process that runs it.
    pub backend: Option<i32>,
    pub arrived: Instant,
    /// When the server got it. `None` while it is stopped.
    pub passed: Option<Instant>,
    pub answer: Option<(Instant, String)>,
    /// The connection has ended.
    pub closed: bool,
    /// It is stopped for good, and ends with its sender.
    pub doomed: bool,
    /// A stop was lifted, because other requests share the connection and were kept waiting.
    pub pushed_through: bool,
    /// Postgres was seen to make it wait for a lock.
    pub waited: bool,
}

impl Entry {
    pub fn is_running(&self) -> bool {
        self.passed.is_some() && self.answer.is_none() && !self.closed
    }
}

/// What a trap catches.
pub enum Target {
    /// A statement of this shape, once `skip` of them have gone by. With `before_commit` it runs,
    /// and only its commit is stopped.
    Shape { shape: String, skip: usize, before_commit: bool },
    /// The next statement that matters, and has none of these shapes.
    AnyBut(HashSet<String>),
}

struct Trap {
    instance: usize,
    target: Target,
    caught: oneshot::Sender<Stop>,
}

impl Trap {
    fn catches(&mut self, statement: &Statement) -> bool {
        match &mut self.target {
            Target::Shape { shape, .. } if *shape != statement.shape => false,
            Target::Shape { skip: skip @ 1.., .. } => {
                *skip -= 1;
                false
            }
            Target::Shape { before_commit, .. } => statement.commits_itself || !*before_commit,
            Target::AnyBut(shapes) => statement.matters() && !shapes.contains(&statement.shape),
        }
    }
}

/// A statement stands still until this is dropped.
pub struct Stop {
    /// Its place in the journal.
    pub entry: usize,
    pub before_commit: bool,
    _lift: oneshot::Sender<()>,
}

/// The relay's end of a [`Stop`].
pub struct Caught {
    pub before_commit: bool,
    pub lifted: oneshot::Receiver<()>,
}

#[derive(Default)]
pub struct Journal {
    entries: Mutex<Vec<Entry>>,
    traps: Mutex<Vec<Trap>>,
}

impl Journal {
    /// The trap works once, and goes away with what this returns.
    pub fn trap(&self, instance: usize, target: Target) -> oneshot::Receiver<Stop> {
        let (caught, stop) = oneshot::channel();
        self.traps.lock().push(Trap { instance, target, caught });
        stop
    }

    /// The place of the next entry.
    pub fn end(&self) -> usize {
        self.entries.lock().len()
    }

    pub fn entry(&self, place: usize) -> MappedMutexGuard<'_, Entry> {
        MutexGuard::map(self.entries.lock(), |entries| &mut entries[place])
    }

    pub fn since(&self, place: usize) -> Vec<Entry> {
        self.entries.lock()[place..].to_vec()
    }

    /// Returns the entry's place, and whether the statement is to be stopped.
    pub(super) fn record(&self, entry: Entry) -> (usize, Option<Caught>) {
        let (mut entries, mut traps) = (self.entries.lock(), self.traps.lock());
        let place = entries.len();
        traps.retain(|trap| !trap.caught.is_closed());
        let sprung = traps
            .iter_mut()
            .position(|trap| trap.instance == entry.instance && trap.catches(&entry.statement));
        entries.push(entry);
        let caught = sprung.map(|index| traps.remove(index)).map(|trap| {
            let before_commit = matches!(trap.target, Target::Shape { before_commit: true, .. });
            let (_lift, lifted) = oneshot::channel();
            trap.caught.send(Stop { entry: place, before_commit, _lift }).ok();
            Caught { before_commit, lifted }
        });
        (place, caught)
    }
}
