//! What a service sends for one sale, learnt from sales that had it to themselves.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

use super::tap::{Entry, Kind, Target};

/// A place where a sale can be stopped: before a statement, or between it and its own commit.
#[derive(Clone, PartialEq)]
pub struct Spot {
    pub shape: String,
    /// The statements of this shape that come earlier in the sale.
    skip: usize,
    pub kind: Kind,
    pub before_commit: bool,
}

impl Spot {
    pub fn target(&self) -> Target {
        let Self { shape, skip, before_commit, .. } = self.clone();
        Target::Shape { shape, skip, before_commit }
    }
}

/// One sale, and all that its instance sent meanwhile.
pub struct Rehearsal {
    pub sent: Instant,
    pub answered: Instant,
    pub entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Routine {
    /// In the order of the sale.
    pub spots: Vec<Spot>,
    /// How often a sale sends each shape.
    counts: HashMap<String, usize>,
    /// Shapes that also come with no sale, or not with every one, such as a health check's.
    pub background: HashSet<String>,
    /// The longest that a sale goes without a statement.
    pub longest_pause: Duration,
}

impl Routine {
    /// `at_rest` is what the service sent while nobody was buying.
    pub fn learn(rehearsals: &[Rehearsal], at_rest: &[Entry]) -> Self {
        let background = at_rest.iter().map(|entry| entry.statement.shape.clone()).collect();
        let mut routine = Self { background, ..Self::default() };
        let Some(last) = rehearsals.last() else { return routine };
        for Entry { statement, .. } in rehearsals.iter().flat_map(Rehearsal::statements) {
            let count = last.count(&statement.shape);
            if rehearsals.iter().all(|rehearsal| rehearsal.count(&statement.shape) == count)
                && !routine.background.contains(&statement.shape)
            {
                routine.counts.insert(statement.shape.clone(), count);
            } else {
                routine.background.insert(statement.shape.clone());
            }
        }
        let mut seen = HashMap::new();
        for Entry { statement, .. } in last.statements() {
            let skip = *seen.entry(&statement.shape).and_modify(|seen| *seen += 1).or_insert(0);
            // The very same write, again and again, is a watchdog's and not the sale's.
            let is_renewal = statement.kind == Kind::Write
                && statement.text != "EXEC"
                && last.statements().filter(|e| e.statement.text == statement.text).count() > 1;
            if routine.counts.contains_key(&statement.shape) && !is_renewal {
                let (shape, kind) = (statement.shape.clone(), statement.kind);
                let spot = Spot { shape, skip, kind, before_commit: false };
                let commit =
                    statement.commits_itself.then(|| Spot { before_commit: true, ..spot.clone() });
                routine.spots.extend([spot].into_iter().chain(commit));
            }
        }
        // The least of them, as a busy machine only ever adds to a pause.
        let pauses = rehearsals.iter().map(|rehearsal| rehearsal.longest_pause(&routine));
        routine.longest_pause = pauses.min().unwrap_or_default();
        routine
    }

    /// How often a sale sends this shape, if every sale does.
    pub fn count(&self, shape: &str) -> Option<usize> {
        self.counts.get(shape).copied()
    }

    /// The spot before each statement.
    pub fn statements(&self) -> Vec<&Spot> {
        self.spots.iter().filter(|spot| !spot.before_commit).collect()
    }

    /// Those of them that a sale passes on its way to `end`.
    pub fn before(&self, end: &Spot) -> Vec<&Spot> {
        self.spots.iter().take_while(|spot| *spot != end).filter(|s| !s.before_commit).collect()
    }

    /// The last place before `end` where a sale has read, and is about to write.
    pub fn gap_before(&self, end: &Spot) -> Option<&Spot> {
        let is_gap = |pair: &&[&Spot]| (pair[0].kind, pair[1].kind) == (Kind::Read, Kind::Write);
        self.before(end).windows(2).rfind(is_gap).map(|pair| pair[1])
    }
}

impl Rehearsal {
    fn statements(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.statement.matters())
    }

    fn count(&self, shape: &str) -> usize {
        self.statements().filter(|entry| entry.statement.shape == shape).count()
    }

    fn longest_pause(&self, routine: &Routine) -> Duration {
        let own = self.statements().filter(|entry| routine.count(&entry.statement.shape).is_some());
        let mut times: Vec<_> = own.map(|e| e.arrived).chain([self.sent, self.answered]).collect();
        times.sort();
        times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }
}
