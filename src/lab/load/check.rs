//! The checker: what buyers were told, against what is stored. It is pure, and shares no logic
//! with the service that it judges.

use std::collections::HashMap;

use serde::Serialize;
use uuid::Uuid;

use crate::domain::{Event, Order, Status, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Order {
        id: Uuid,
        status: Status,
    },
    SoldOut,
    /// No clear answer ever came.
    Nothing,
}

/// A buyer who wants one order, and always sends the same idempotency key.
#[derive(Clone, Debug)]
pub struct Buyer {
    pub name: String,
    pub quantity: i64,
    /// One entry per click.
    pub told: Vec<Told>,
    /// One of its requests had an unknown outcome, and so may have taken effect at any later time.
    pub was_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub capacity: i64,
    /// Tickets in confirmed orders.
    pub sold: i64,
    /// Tickets in held orders.
    pub held: i64,
    /// Tickets beyond the capacity.
    pub oversold: i64,
    /// Buyers who were refused or left unanswered, though their tickets never ran out.
    pub undersold: i64,
    /// Acknowledged orders, confirmations or cancellations that are not stored.
    pub lost: i64,
    /// Orders of buyers who were refused, or never asked.
    pub stored_but_refused: i64,
    /// Orders beyond a buyer's one.
    pub doubled: i64,
    /// How far the event's counters are from its orders, in tickets.
    pub drift: i64,
    /// Buyers who never got a clear answer.
    pub unanswered: i64,
    /// Tickets that came on sale on the way, by cancellation, expiry or a raised capacity.
    pub restocked: i64,
}

/// `added` is how far the capacity was raised during the sale.
pub fn check(event: &Event, added: i64, orders: &[Order], buyers: &[Buyer]) -> Findings {
    let tickets = |status| {
        orders
            .iter()
            .filter(|order| order.status == status)
            .map(|order| order.quantity)
            .sum::<i64>()
    };
    let (sold, held) = (tickets(Status::Confirmed), tickets(Status::Held));
    let left = event.capacity - sold - held;
    let restocked = added + tickets(Status::Cancelled) + tickets(Status::Expired);
    // The fewest that can have been left at any moment.
    let always_left = left - restocked;
    let mut findings = Findings {
        capacity: event.capacity,
        sold,
        held,
        restocked,
        oversold: (-left).max(0),
        drift: (event.remaining - left).abs()
            + (event.sold - sold).abs()
            + (event.held - held).abs(),
        ..Findings::default()
    };

    let mut by_buyer: HashMap<&str, Vec<&Order>> = HashMap::with_capacity(orders.len());
    for order in orders {
        by_buyer.entry(&order.buyer).or_default().push(order);
    }
    for buyer in buyers {
        let stored = by_buyer.remove(&*buyer.name).unwrap_or_default();
        let acknowledged = buyer.told.iter().any(|told| matches!(told, Told::Order { .. }));
        let refused = buyer.told.contains(&Told::SoldOut);
        findings.doubled += (stored.len() as i64 - 1).max(0);
        findings.lost += i64::from(buyer.told.iter().any(|told| is_lost(*told, buyer, &stored)));
        findings.unanswered += i64::from(buyer.told.contains(&Told::Nothing));
        findings.undersold += i64::from(
            (refused || (!acknowledged && stored.is_empty())) && always_left >= buyer.quantity,
        );
        // Another of a refused buyer's requests can only have succeeded if tickets came back.
        let may_have_order = (acknowledged || buyer.was_in_doubt) && (!refused || restocked > 0);
        findings.stored_but_refused += i64::from(!stored.is_empty() && !may_have_order);
    }
    findings.stored_but_refused += by_buyer.values().map(|orders| orders.len() as i64).sum::<i64>();
    findings
}

/// An order may have moved on since the buyer last heard of it, but never back.
fn is_lost(told: Told, buyer: &Buyer, stored: &[&Order]) -> bool {
    let Told::Order { id, status } = told else {
        return false;
    };
    let follows = |now: Status| {
        now == status
            || status == Status::Held
            || (status, now) == (Status::Confirmed, Status::Cancelled)
    };
    !stored
        .iter()
        .any(|order| order.id == id && order.quantity == buyer.quantity && follows(order.status))
}

impl Findings {
    /// The gravest thing found.
    pub fn verdict(&self) -> Verdict {
        if self.lost > 0 {
            Verdict::Lost
        } else if self.oversold > 0 {
            Verdict::Oversold
        } else if self.doubled + self.stored_but_refused + self.drift > 0 {
            Verdict::Inconsistent
        } else if self.undersold > 0 {
            Verdict::Undersold
        } else {
            Verdict::Correct
        }
    }
}

impl std::iter::Sum for Findings {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            capacity: a.capacity + b.capacity,
            sold: a.sold + b.sold,
            held: a.held + b.held,
            oversold: a.oversold + b.oversold,
            undersold: a.undersold + b.undersold,
            lost: a.lost + b.lost,
            stored_but_refused: a.stored_but_refused + b.stored_but_refused,
            doubled: a.doubled + b.doubled,
            drift: a.drift + b.drift,
            unanswered: a.unanswered + b.unanswered,
            restocked: a.restocked + b.restocked,
        })
    }
}
