//! When each change in the feed can have been committed, by the buyers' clock.
//!
//! A change comes after its request was first sent, and before any answer showed it. The feed is in
//! the order of the commits, so each such bound also holds for the changes on its far side.

use std::{collections::HashMap, iter::successors, ops::RangeInclusive, time::Duration};

use uuid::Uuid;

use super::findings::Findings;
use crate::lab::load::{
    history::{Exchange, FollowUp, Request, Told},
    stored::{Shown, Status},
};

/// How much sooner a hold may run out by the database's clock than by ours.
const CLOCK_SLACK: Duration = Duration::from_millis(250);

pub struct Timing<'a> {
    feed: &'a [Shown],
    /// For each change, the one before it to the same order.
    previous: Vec<Option<usize>>,
    /// Each order's last change.
    last: HashMap<Uuid, usize>,
    /// For each change. Both only ever rise.
    pub earliest: Vec<Duration>,
    pub latest: Vec<Duration>,
}

impl<'a> Timing<'a> {
    /// Also counts the changes that no request explains.
    pub fn new(feed: &'a [Shown], exchanges: &[Exchange], findings: &mut Findings) -> Self {
        let mut last = HashMap::with_capacity(feed.len());
        let previous = feed.iter().enumerate().map(|(i, order)| last.insert(order.id, i)).collect();
        let (earliest, latest) = (Vec::with_capacity(feed.len()), vec![Duration::MAX; feed.len()]);
        let mut timing = Self { feed, previous, last, earliest, latest };

        for exchange in exchanges {
            if let Some(change) = exchange.order().and_then(|it| timing.first_showing(it)) {
                timing.latest[change] = timing.latest[change].min(exchange.answered);
            }
        }
        for change in (1..feed.len()).rev() {
            timing.latest[change - 1] = timing.latest[change - 1].min(timing.latest[change]);
        }

        let by_buyer = exchanges.chunk_by(|a, b| a.buyer == b.buyer);
        let by_buyer: HashMap<&str, _> = by_buyer.map(|own| (&*own[0].buyer, own)).collect();
        let mut earliest = Duration::ZERO;
        for (change, order) in feed.iter().enumerate() {
            let own = by_buyer.get(&*order.buyer).copied().unwrap_or_default();
            let before = timing.previous[change].map(|before| &feed[before]);
            match timing.asked_at(before, order, own).filter(|at| *at <= timing.latest[change]) {
                Some(at) => earliest = earliest.max(at),
                None if before == Some(order) => findings.feed_errors += 1,
                None => {
                    let is_doubled = before.is_none() && was_never_refused(own);
                    findings.doubled += i64::from(is_doubled);
                    findings.stored_but_refused += i64::from(!is_doubled);
                    findings.give_example(|| format!("no request explains that {order}"));
                }
            }
            timing.earliest.push(earliest);
        }
        timing
    }

    /// How many changes can have been committed at an instant between these two times.
    pub fn window(&self, from: Duration, to: Duration) -> RangeInclusive<usize> {
        self.latest.partition_point(|it| *it < from)..=self.earliest.partition_point(|it| *it <= to)
    }

    /// An order's changes, the last first.
    pub fn changes(&self, id: Uuid) -> impl Iterator<Item = usize> {
        successors(self.last.get(&id).copied(), |change| self.previous[*change])
    }

    /// The change that made the order look like this.
    pub fn first_showing(&self, order: &Shown) -> Option<usize> {
        self.changes(order.id).filter(|change| self.feed[*change] == *order).last()
    }

    /// The earliest time for this change, or `None` if nothing can have caused it.
    fn asked_at(
        &self,
        before: Option<&Shown>,
        order: &Shown,
        own: &[Exchange],
    ) -> Option<Duration> {
        let Some(before) = before else { return placed_at(order, own) };
        match (before.status, order.status) {
            (Status::Waiting, Status::Held) => Some(Duration::ZERO),
            (Status::Held, Status::Expired) => {
                let life = (before.expires_at? - before.created_at).to_std().ok()?;
                let placed = placed_at(order, own).unwrap_or_default();
                Some((placed + life).saturating_sub(CLOCK_SLACK))
            }
            _ => first_sent(own, |it| {
                matches!(&it.request, Request::FollowUp(id, follow_up)
                    if *id == order.id && can_cause(follow_up, before, order))
                    && (it.was_in_doubt || it.order().is_some())
            }),
        }
    }
}

/// When the order's key was first sent. A key explains only one order.
fn placed_at(order: &Shown, own: &[Exchange]) -> Option<Duration> {
    let order_of = |key| own.iter().filter(|it| it.key() == Some(key)).find_map(Exchange::order);
    first_sent(own, |it| match it.key().map(order_of) {
        Some(Some(told)) => told.id == order.id,
        Some(None) => it.was_in_doubt,
        None => false,
    })
}

fn first_sent(own: &[Exchange], counts: impl Fn(&Exchange) -> bool) -> Option<Duration> {
    own.iter().filter(|it| counts(it)).map(|it| it.first_sent).min()
}

fn was_never_refused(own: &[Exchange]) -> bool {
    let mut placings = own.iter().filter(|it| it.key().is_some());
    !own.is_empty() && placings.all(|it| matches!(it.told, Told::Order { .. }))
}

fn can_cause(follow_up: &FollowUp, before: &Shown, after: &Shown) -> bool {
    use Status::{Cancelled, Confirmed, Expired, Held, Waiting};
    let keeps_tickets = before.tickets == after.tickets;
    match (follow_up, before.status, after.status) {
        _ if before == after => false,
        (FollowUp::Confirm { .. }, Held, Confirmed)
        | (FollowUp::Confirm { revive: true }, Expired, Confirmed)
        | (FollowUp::Cancel { .. }, Held, Cancelled)
        | (FollowUp::Cancel { only_if_held: false }, Waiting | Confirmed, Cancelled) => {
            keeps_tickets
        }
        (FollowUp::Extend(end), Held, Held) => keeps_tickets && after.expires_at == Some(*end),
        (FollowUp::Keep(kept), was, is) => was == is && after.tickets == *kept,
        _ => false,
    }
}
