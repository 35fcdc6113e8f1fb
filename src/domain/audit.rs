//! The audit: an event's counters against its orders.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::event::Event;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Correct,
    /// The orders hold more tickets than exist, or a seat twice.
    Oversold,
    /// A buyer was refused while tickets were left. Only a load test can see this.
    Undersold,
    /// An acknowledged order is not stored. Only a load test can see this.
    Lost,
    /// The counters, the orders and the answers disagree in some other way.
    Inconsistent,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What the orders of an event add up to.
#[derive(Debug, Deserialize)]
pub struct Counted {
    pub orders: i64,
    pub sold: i64,
    pub held: i64,
    pub waiting: i64,
    pub types: Vec<TypeAudit>,
    pub seats_sold_twice: i64,
    /// Seats on whose owner the orders and the table of taken seats disagree.
    pub seats_adrift: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TypeAudit {
    pub name: String,
    pub capacity: Option<i64>,
    pub held: i64,
    pub sold: i64,
    /// Tickets beyond the type's capacity.
    pub oversold: i64,
}

/// `sold` and `held` are counted from the orders.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Audit {
    pub event_id: Uuid,
    pub verdict: Verdict,
    pub capacity: i64,
    pub remaining: i64,
    pub held: i64,
    pub sold: i64,
    /// Tickets beyond the capacity.
    pub oversold: i64,
    /// remaining + held + sold - capacity, which is 0 in sound books.
    pub drift: i64,
    pub orders: i64,
    #[serde(default)]
    pub types: Vec<TypeAudit>,
    /// Seats that are in more than one held or confirmed order.
    #[serde(default)]
    pub seats_sold_twice: i64,
}

impl Audit {
    pub fn of(event: &Event, counted: Counted) -> Self {
        let Counted { orders, sold, held, waiting, seats_sold_twice, seats_adrift, .. } = counted;
        let oversold = (sold + held - event.capacity).max(0);
        let drift = event.remaining + held + sold - event.capacity;
        let mut agrees = (drift, seats_adrift) == (0, 0)
            && (sold, held, waiting) == (event.sold, event.held, event.waiting)
            && counted.types.iter().all(|found| event.ticket_type(&found.name).is_some());

        let types = event.types.iter().map(|kind| {
            let found = counted.types.iter().find(|found| found.name == *kind.name);
            let (sold, held) = found.map_or((0, 0), |found| (found.sold, found.held));
            agrees &= (sold, held) == (kind.sold, kind.held);
            let oversold = kind.capacity.map_or(0, |capacity| (sold + held - capacity).max(0));
            TypeAudit { name: kind.name.to_string(), capacity: kind.capacity, held, sold, oversold }
        });
        let types: Vec<TypeAudit> = types.collect();

        let excess = oversold + seats_sold_twice + types.iter().map(|t| t.oversold).sum::<i64>();
        let verdict = match (excess, agrees) {
            (1.., _) => Verdict::Oversold,
            (_, false) => Verdict::Inconsistent,
            (_, true) => Verdict::Correct,
        };
        let Event { id: event_id, capacity, remaining, .. } = *event;
        Self {
            event_id,
            verdict,
            capacity,
            remaining,
            held,
            sold,
            oversold,
            drift,
            orders,
            types,
            seats_sold_twice,
        }
    }
}
