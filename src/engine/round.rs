//! One batch in one round trip, with no lock held across the network.
//!
//! ```text
//! plan:    apply(the books that this instance expects, commands) -> changes, answers
//! commit:  lock, check the expectations, write what still holds, return the truth about the rest
//! ```
//!
//! A command whose change was written has its answer. Every other one is decided again on the truth.
//! If it would change nothing there, that is its answer, and otherwise it joins the next round.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    cache::{Apart, Cache},
    pending::{Next, Pending, Results},
};
use crate::{
    domain::{
        Action, Answer, Applied, Books, BuyerId, Change, Command, Expectation, Fault, Kind, Status,
        Write, answer_without_writing, apply,
    },
    store::{
        books::Found,
        commit::{Commit, Committed},
    },
};

/// After this many rounds in vain a command takes the lock, so that it cannot lose for ever.
const MAX_ROUNDS: u32 = 4;

pub struct Round {
    /// In the order of the events' ids.
    pub groups: Vec<Group>,
    /// The commands that cannot be decided on expectations.
    pub for_lock: Vec<Pending>,
}

/// One event's part of a round.
pub struct Group {
    event_id: Uuid,
    /// `None` if this instance knows nothing of the event yet.
    pub expected: Option<Books>,
    /// The same with every change in them.
    applied: Option<Books>,
    expectation: Expectation,
    pub changes: Vec<Change>,
    /// The command behind each change, and its answer if that is written.
    changing: Vec<(Pending, Answer)>,
    /// The commands that are expected to change nothing, or need to see their order first.
    pub asking: Vec<Pending>,
}

impl Round {
    pub fn plan(cache: &Cache, mut batch: Vec<Pending>) -> Self {
        // New orders first: they must not count on tickets that a change which may fail sets free.
        batch.sort_by_cached_key(|it| (it.event_id, !matches!(it.command, Command::Place(_))));
        let mut round = Self { groups: Vec::new(), for_lock: Vec::new() };
        let mut batch = batch.into_iter();
        while let Some(event_id) = batch.as_slice().first().map(|first| first.event_id) {
            let size = batch.as_slice().partition_point(|it| it.event_id == event_id);
            let (books, apart) = (cache.books(event_id), cache.apart(event_id));
            let mut commands = Vec::with_capacity(size);
            for pending in batch.by_ref().take(size) {
                match needs_lock(&pending, books.as_ref(), apart) {
                    true => round.for_lock.push(pending),
                    false => commands.push(pending),
                }
            }
            if !commands.is_empty() {
                round.groups.push(Group::plan(cache, event_id, books, commands));
            }
        }
        round
    }

    /// For a batch of one event.
    pub(super) fn any_needs_lock(cache: &Cache, batch: &[Pending]) -> bool {
        let (books, apart) = (cache.books(batch[0].event_id), cache.apart(batch[0].event_id));
        batch.iter().any(|pending| needs_lock(pending, books.as_ref(), apart))
    }

    pub(super) fn chooses_seats(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.expected).any(|books| books.event.is_seated())
    }

    pub fn statement(&self) -> Commit<'_> {
        let mut commit = Commit::default();
        for group in &self.groups {
            commit.add(group.event_id, &group.expectation, &group.changes);
            group.asking.iter().for_each(|it| commit.asks.add(group.event_id, &it.command));
        }
        commit
    }

    /// Answers what can be answered, and brings the cache up to date.
    pub fn conclude(self, cache: &Cache, sent: Result<Committed, Fault>) -> Results {
        let mut results = Results::default();
        self.for_lock.into_iter().for_each(|pending| results.lock_for(pending));
        let Committed { at, landed, busy, truth } = match sent {
            Ok(committed) => committed,
            Err(fault) => {
                self.groups.into_iter().for_each(|group| group.fail(&fault, &mut results));
                return results;
            }
        };
        results.answered.reserve(landed.len());
        let (mut truth, mut landed) = (truth.by_event(), landed.as_slice());
        for mut group in self.groups {
            let landed = landed.split_off(..group.changes.len()).unwrap_or_default();
            if busy.contains(&group.event_id) {
                group.fail(&Fault::Busy("the event's row"), &mut results);
                continue;
            }
            group.remember(cache, landed, at);
            for ((pending, answer), landed) in group.changing.into_iter().zip(landed) {
                match (landed, answer) {
                    (false, _) => group.asking.push(pending),
                    (true, Answer::Placed(mut order)) => {
                        order.begin_at(at);
                        results.answered.push((pending, Ok(Answer::Placed(order))));
                    }
                    (true, answer) => results.answered.push((pending, Ok(answer))),
                }
            }
            if !group.asking.is_empty() {
                decide_again(cache, group.asking, truth.remove(&group.event_id), &mut results);
            }
        }
        results
    }
}

impl Group {
    fn plan(
        cache: &Cache,
        event_id: Uuid,
        expected: Option<Books>,
        mut commands: Vec<Pending>,
    ) -> Self {
        let (mut changes, mut changing, mut asking) = (Vec::new(), Vec::new(), Vec::new());
        let (mut expectation, mut applied) = (Expectation::default(), expected.clone());
        if let (Some(before), Some(books)) = (&expected, &mut applied) {
            changes.reserve(commands.len());
            changing.reserve(commands.len());
            books.orders.reserve(commands.len());
            books.owned.reserve(commands.len());
            // One change to an order at a time, because each must hold without the others.
            let mut orders = HashSet::with_capacity(commands.len());
            let must_ask =
                |it: &mut Pending| it.asks_first || !orders.insert(it.command.order_id());
            asking.extend(commands.extract_if(.., must_ask));
            commands.iter().for_each(|pending| expect_what_it_learned(books, pending));

            let Applied { writes, answers } = apply(books, commands.iter().map(|it| &it.command));
            let mut writes = writes.into_iter().peekable();
            for (pending, answer) in commands.drain(..).zip(answers) {
                let id = pending.command.order_id();
                match writes.next_if(|it| matches!(it, Write::Order(it) if Some(it.order.id) == id))
                {
                    Some(Write::Order(change)) => {
                        changes.push(change);
                        changing.push((pending, answer));
                    }
                    _ => asking.push(pending),
                }
            }
            let (own_commits, unseen) = cache.buyers.meet(event_id, &changes);
            expectation =
                Expectation { own_commits, unseen, ..Expectation::of(&before.event, &changes) };
        }
        asking.append(&mut commands);
        Self { event_id, expected, applied, expectation, changes, changing, asking }
    }

    fn remember(&mut self, cache: &Cache, landed: &[bool], at: DateTime<Utc>) {
        let books = self.expected.take().filter(|_| landed.contains(&true));
        let Some(mut books) = books else { return };
        match self.applied.take().filter(|_| !landed.contains(&false)) {
            Some(applied) => books = applied,
            None => {
                let written = self.changes.iter().zip(landed).filter(|(_, landed)| **landed);
                written.for_each(|(change, _)| books.record(change));
            }
        }
        books.event.version += 1;
        cache.buyers.count_commits(self.event_id, 1);
        cache.remember(books.event, at, books.hall);
    }

    fn fail(self, fault: &Fault, results: &mut Results) {
        self.changing.into_iter().for_each(|(pending, _)| results.fail(pending, fault, true));
        self.asking.into_iter().for_each(|pending| results.fail(pending, fault, false));
    }
}

/// Whether the command rests on more than a commit can check: who is next in line, say.
fn needs_lock(pending: &Pending, books: Option<&Books>, apart: Option<Apart>) -> bool {
    let learned = pending.learned.as_deref();
    let order = learned.and_then(|learned| Some((learned.order.as_ref()?, learned.now)));
    let has_lapsed =
        order.is_some_and(|(it, now)| it.status == Status::Expired || it.is_overdue(now));
    let by_its_nature = match &pending.command {
        Command::Place(request) => request.kind == Kind::Waitlist,
        Command::FollowUp { action, .. } => {
            books.is_some_and(|books| books.event.waiting > 0)
                || order.is_some_and(|(it, _)| it.status == Status::Waiting)
                || has_lapsed && matches!(action, Action::Confirm { revive: true })
        }
        Command::Configure(_) | Command::Delete => true,
    };
    let keeps_losing = pending.rounds >= MAX_ROUNDS || apart == Some(Apart::Contended);
    by_its_nature || keeps_losing || pending.needs_lock || books.is_some_and(lacks_hall)
}

fn lacks_hall(books: &Books) -> bool {
    books.event.is_seated() && books.hall.is_none()
}

fn expect_what_it_learned(books: &mut Books, pending: &Pending) {
    if let (Some(learned), Some(id)) = (&pending.learned, pending.command.order_id()) {
        books.now = books.now.max(learned.now);
        books.owned.extend(learned.owned.map(|tickets| (BuyerId::of(id), tickets)));
        books.orders.extend(learned.order.clone().map(|order| (id, order)));
    }
}

fn decide_again(
    cache: &Cache,
    commands: Vec<Pending>,
    truth: Option<Found>,
    results: &mut Results,
) {
    let Some(Found { mut books, has_overdue, uncounted }) = truth else {
        cache.forget(commands[0].event_id);
        return commands.into_iter().for_each(|it| results.fail(it, &Fault::NoSuchEvent, false));
    };
    books.hall = cache.hall(&books.event);
    for mut pending in commands {
        pending.rounds += 1;
        let buyer = pending.command.order_id().map(BuyerId::of);
        let is_uncounted = buyer.is_some_and(|buyer| uncounted.contains(&buyer));
        // Counting them takes long, so it is first done without the lock.
        pending.asks_first = is_uncounted;
        match answer_without_writing(&books, &pending.command) {
            Some(answer @ Answer::Replayed(_)) => results.answered.push((pending, Ok(answer))),
            _ if is_uncounted => results.again.push((pending, Next::PatientLane)),
            _ if lacks_hall(&books) => results.lock_for(pending),
            // Under the lock, overdue holds expire first.
            Some(Answer::Refused(refusal)) if has_overdue && refusal.is_for_want_of_tickets() => {
                results.lock_for(pending);
            }
            Some(answer) => results.answered.push((pending, Ok(answer))),
            None => {
                pending.learn(&books);
                results.again.push((pending, Next::Round));
            }
        }
    }
    cache.remember(books.event, books.now, None);
}
