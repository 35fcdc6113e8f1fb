//! What must be true in Postgres for changes that were decided without a lock to be right.
//!
//! It is weaker than "nothing has changed", so that instances do not spoil each other's batches. It
//! holds for any subset of the changes, so that one that is left out does not spoil the others.

use std::collections::HashMap;

use super::{
    change::Change,
    event::{Event, Window},
    order::Status,
    order_id::BuyerId,
};

/// Besides these: each type has the tickets that are taken of it, a new order's id is free, and a
/// changed order has had no other change.
#[derive(Debug, Default)]
pub struct Expectation {
    /// The settings are these.
    pub terms: i64,
    /// At least this many tickets are left.
    pub tickets: i64,
    /// For seats, nothing at all has changed: which are best depends on every other order.
    pub version: Option<i64>,
    /// Nobody is waiting for what comes free.
    pub nobody_waits: bool,
    /// The commit falls in this time.
    pub window: Window,
    /// For each change: its buyer has at most this many tickets.
    pub owns_at_most: Vec<Option<i64>>,
    /// If the event has had just this many commits, the `unseen` buyers need not be looked up.
    pub own_commits: i64,
    /// For each change: it is a new order, and none of those commits had its buyer.
    pub unseen: Vec<bool>,
}

impl Expectation {
    /// `event` is as it was before the changes. Those that take tickets come first, and no order
    /// changes twice.
    pub fn of(event: &Event, changes: &[Change]) -> Self {
        let version = event.is_seated().then_some(event.version);
        let mut expected = Self { terms: event.terms, version, ..Self::default() };
        let mut added: HashMap<BuyerId, i64> = HashMap::new();
        for change @ Change { before, order } in changes {
            let taken = change.tickets(Status::has_tickets);
            expected.tickets += taken.max(0);
            expected.nobody_waits |= taken < 0;
            let limit = event.max_per_buyer.filter(|_| before.is_none());
            expected.owns_at_most.push(limit.map(|limit| {
                let added = added.entry(BuyerId::of(order.id)).or_default();
                *added += order.quantity;
                limit - *added
            }));
            if before.is_none() {
                let types = order.items.iter().filter_map(|it| event.ticket_type(&it.ticket_type));
                let window = expected.window.and(event.window);
                expected.window = types.fold(window, |window, kind| window.and(kind.window));
            }
        }
        expected
    }
}
