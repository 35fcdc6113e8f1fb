//! The engine's one call to Postgres: `boxoffice_commit`, in `migrations/0006_commit.sql`.
//!
//! Its lists are sent as an array for each column, which Postgres reads fastest.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    books::{Asks, Truth},
    connection::Db,
    details::Details,
    json::parsed_if_any,
    param::{Jsonb, Param, spelled},
};
use crate::domain::{Change, Expectation, Fault, Status, Window, buyers_ids};

const COMMIT: &str = "\
SELECT at, landed, busy, books FROM boxoffice_commit(
    $1, $2, $3, $4, $5, $6, $7, $8, $9,
    $10, $11, $12, $13, $14, $15, -- expected of the events
    $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, -- changes to orders
    $32, $33, $34, $35, $36, $37, $38, $39, -- to types, seats and the waiting list
    $40, $41, $42) -- asked about";

const LOOK_UP: &str = "SELECT boxoffice_books($1, $2, $3, $4, $5)";

#[derive(Clone, Copy)]
pub struct Manner {
    /// For an event's row. With zero, the events that are locked are left out.
    pub wait: Duration,
    /// Whether to count a buyer's tickets however many orders that takes.
    pub patient: bool,
    pub lab: bool,
    /// A random number that stands for this instance.
    pub seller: i64,
}

#[derive(Default)]
pub struct Committed {
    /// By the database's clock. New orders were created then.
    pub at: DateTime<Utc>,
    /// For each change: whether it was written.
    pub landed: Vec<bool>,
    /// The events that were left out because they are locked.
    pub busy: Vec<Uuid>,
    /// About the changes that were not written, and the asks.
    pub truth: Truth,
}

#[derive(Default)]
pub struct Commit<'a> {
    locked_at: Option<DateTime<Utc>>,
    pub asks: Asks,
    window: Window,
    events: Events,
    changes: Changes<'a>,
    /// Change, name, sold, held.
    types: (Vec<i32>, Vec<&'a str>, Vec<i32>, Vec<i32>),
    /// Change, name, whether it is taken or freed.
    seats: (Vec<i32>, Vec<&'a Arc<str>>, Vec<bool>),
    /// The changes that touch the waiting list.
    waiting: Vec<i32>,
}

/// Id, terms, tickets, version, nobody waits, own commits.
type Events = (Vec<Uuid>, Vec<i64>, Vec<i64>, Vec<Option<i64>>, Vec<bool>, Vec<i64>);

#[derive(Default)]
struct Changes<'a> {
    event: Vec<i32>,
    order: Vec<Uuid>,
    edits: Vec<i32>,
    kind: Vec<&'static str>,
    status: Vec<&'static str>,
    quantity: Vec<i64>,
    buyer: Vec<&'a str>,
    key: Vec<Option<&'a str>>,
    hold_seconds: Vec<Option<i32>>,
    details: Vec<Option<Jsonb<Details<'a>>>>,
    sold: Vec<i32>,
    held: Vec<i32>,
    owns_at_most: Vec<Option<i64>>,
    from: Vec<Uuid>,
    to: Vec<Uuid>,
    unseen: Vec<bool>,
}

/// The parameters that are worked out as the statement is sent.
struct Derived {
    /// Never null, which would crash Citus.
    first_event: Uuid,
    wait_ms: i32,
    on_citus: bool,
}

impl<'a> Commit<'a> {
    /// For changes that need no check, as their event's row has been locked since before this time.
    pub fn under_lock(read_at: DateTime<Utc>) -> Self {
        Self { locked_at: Some(read_at), ..Self::default() }
    }

    /// Add events in the order of their ids, which is the order they are locked in: then two commits
    /// cannot deadlock. No order may change twice.
    pub fn add(&mut self, event_id: Uuid, expected: &Expectation, changes: &'a [Change]) {
        if changes.is_empty() {
            return;
        }
        let Expectation { terms, tickets, version, nobody_waits, window, own_commits, .. } =
            *expected;
        self.events.extend([(event_id, terms, tickets, version, nobody_waits, own_commits)]);
        self.window = self.window.and(window);
        for (index, change) in changes.iter().enumerate() {
            self.add_change(change, expected.owns_at_most.get(index).copied().flatten());
            self.changes.unseen.push(expected.unseen.get(index) == Some(&true));
        }
    }

    fn add_change(&mut self, change: &'a Change, owns_at_most: Option<i64>) {
        let (list, order) = (&mut self.changes, &change.order);
        let new_expiry = order.expires_at.filter(|_| change.before.is_none());
        // Postgres counts from 1.
        list.event.push(self.events.0.len() as i32);
        list.order.push(order.id);
        list.edits.push(order.edits);
        list.kind.push(change.kind().name());
        list.status.push(order.status.name());
        list.quantity.push(order.quantity);
        list.buyer.push(&order.buyer);
        list.key.push(order.idempotency_key.as_deref());
        list.hold_seconds.push(new_expiry.map(|end| (end - order.created_at).num_seconds() as i32));
        list.details.push(Details::of(change).map(Jsonb));
        // No more than a capacity, which fits in the integers that Postgres adds up fastest.
        list.sold.push(change.sold() as i32);
        list.held.push(change.held() as i32);
        list.owns_at_most.push(owns_at_most);
        let rivals = owns_at_most.map_or(order.id..=order.id, |_| buyers_ids(order.id));
        list.from.push(*rivals.start());
        list.to.push(*rivals.end());

        let number = list.order.len() as i32;
        self.types.extend(
            change.by_type().map(|(name, sold, held)| (number, &**name, sold as i32, held as i32)),
        );
        self.seats.extend(change.released().into_iter().map(|seat| (number, seat, false)));
        self.seats.extend(change.taken().map(|seat| (number, seat, true)));
        if change.sides().any(|(order, _)| order.status == Status::Waiting) {
            self.waiting.push(number);
        }
    }

    /// Outside a transaction this is one round trip, and no lock outlasts it.
    pub async fn send(&self, db: &mut Db, manner: Manner) -> Result<Committed, Fault> {
        let derived = self.derived(manner, db.is_on_citus());
        let (sql, params) = self.statement(&manner, &derived);
        let row = db.call(sql, &params).await?.swap_remove(0);
        let truth: Truth = parsed_if_any(&row, row.len() - 1)?.unwrap_or_default();
        if sql == LOOK_UP {
            return Ok(Committed { at: truth.now, landed: Vec::new(), busy: Vec::new(), truth });
        }
        Ok(Committed { at: row.try_get(0)?, landed: row.try_get(1)?, busy: row.try_get(2)?, truth })
    }

    /// Sends it as the last statement of the open transaction, together with the COMMIT.
    pub async fn send_last(&self, db: &mut Db, manner: Manner) -> Result<(), Fault> {
        let derived = self.derived(manner, db.is_on_citus());
        let (sql, params) = self.statement(&manner, &derived);
        db.commit_with(sql, &params).await
    }

    /// What [`Commit::send`] sends, with its values.
    pub fn spelled(&self, manner: Manner, on_citus: bool) -> String {
        let derived = self.derived(manner, on_citus);
        let (sql, params) = self.statement(&manner, &derived);
        spelled(sql, &params)
    }

    fn derived(&self, manner: Manner, on_citus: bool) -> Derived {
        let first_event = self.events.0.iter().chain(&self.asks.event).next().copied();
        let (first_event, wait_ms) =
            (first_event.unwrap_or_default(), manner.wait.as_millis() as i32);
        Derived { first_event, wait_ms, on_citus }
    }

    #[rustfmt::skip]
    fn statement<'s>(&'s self, manner: &'s Manner, derived: &'s Derived) -> (&'static str, Vec<&'s dyn Param>) {
        let Self { locked_at, asks, window, events: e, changes: c, types: t, seats: s, waiting } = self;
        let Manner { patient, lab, seller, .. } = manner;
        let Derived { first_event, wait_ms, on_citus } = derived;
        match c.order.is_empty() {
            true => (LOOK_UP, vec![first_event, &asks.event, &asks.order, &asks.takes, patient]),
            false => (COMMIT, vec![
                first_event, locked_at, wait_ms, seller, on_citus, patient, lab,
                &window.opens_at, &window.closes_at,
                &e.0, &e.1, &e.2, &e.3, &e.4, &e.5,
                &c.event, &c.order, &c.edits, &c.kind, &c.status, &c.quantity, &c.buyer, &c.key,
                &c.hold_seconds, &c.details, &c.sold, &c.held, &c.owns_at_most, &c.from, &c.to, &c.unseen,
                &t.0, &t.1, &t.2, &t.3, &s.0, &s.1, &s.2, waiting,
                &asks.event, &asks.order, &asks.takes,
            ]),
        }
    }
}
