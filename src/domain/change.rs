//! One change to one order. It is what a commit writes and what the feed tells, and every counter
//! moves by the difference between the order before and after.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::order::{Order, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Placed,
    /// A waiting order became a hold.
    Offered,
    Confirmed,
    /// It gave up some tickets, or its hold got a new end.
    Changed,
    Cancelled,
    Expired,
}

impl ChangeKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Placed => "placed",
            Self::Offered => "offered",
            Self::Confirmed => "confirmed",
            Self::Changed => "changed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// `None` for a new order.
    pub before: Option<Box<Order>>,
    pub order: Order,
}

impl Change {
    pub fn placing(order: Order) -> Self {
        Self { before: None, order }
    }

    pub fn editing(before: &Order, order: Order) -> Self {
        let position = order.position.filter(|_| order.status == Status::Waiting);
        let order = Order { edits: before.edits + 1, position, ..order };
        Self { before: Some(Box::new(before.clone())), order }
    }

    pub fn kind(&self) -> ChangeKind {
        match (self.before.as_ref().map(|before| before.status), self.order.status) {
            (None, _) => ChangeKind::Placed,
            (Some(was), status) if was == status => ChangeKind::Changed,
            (_, Status::Waiting | Status::Held) => ChangeKind::Offered,
            (_, Status::Confirmed) => ChangeKind::Confirmed,
            (_, Status::Cancelled) => ChangeKind::Cancelled,
            (_, Status::Expired) => ChangeKind::Expired,
        }
    }

    /// The order before, with -1, and the order after, with 1.
    pub fn sides(&self) -> impl Iterator<Item = (&Order, i64)> {
        self.before.as_deref().map(|before| (before, -1)).into_iter().chain([(&self.order, 1)])
    }

    /// How many more tickets are in orders of such a status.
    pub fn tickets(&self, counts: impl Fn(Status) -> bool) -> i64 {
        let sides = self.sides().filter(|(order, _)| counts(order.status));
        sides.map(|(order, sign)| sign * order.quantity).sum()
    }

    pub fn sold(&self) -> i64 {
        self.tickets(|status| status == Status::Confirmed)
    }

    pub fn held(&self) -> i64 {
        self.tickets(|status| status == Status::Held)
    }

    /// How many more are sold and held of each type. A type can come several times.
    pub fn by_type(&self) -> impl Iterator<Item = (&Arc<str>, i64, i64)> {
        self.sides().filter(|(order, _)| order.status.has_tickets()).flat_map(|(order, sign)| {
            order.items.iter().map(move |item| match order.status {
                Status::Confirmed => (&item.ticket_type, sign * item.quantity, 0),
                _ => (&item.ticket_type, 0, sign * item.quantity),
            })
        })
    }

    /// The seats that come free.
    pub fn released(&self) -> Vec<&Arc<str>> {
        let before = self.before.iter().filter(|before| before.status.has_tickets());
        let mut seats: Vec<_> = before.flat_map(|before| before.seats()).collect();
        if !seats.is_empty() && self.order.status.has_tickets() {
            let kept: HashSet<_> = self.order.seats().collect();
            seats.retain(|seat| !kept.contains(seat));
        }
        seats
    }

    /// The seats that were free. An order that has tickets never gains more.
    pub fn taken(&self) -> impl Iterator<Item = &Arc<str>> {
        let takes = self.tickets(Status::has_tickets) > 0;
        self.order.seats().filter(move |_| takes)
    }
}
