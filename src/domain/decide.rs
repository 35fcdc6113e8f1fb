//! The rules of a sale, for every strategy: replay, then the buyer's limit, then stock.
//!
//! Every strategy is `read -> decide -> write`. They differ only in what keeps the books from
//! changing between the read and the write.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::{Kind, Order, Refusal, Request, Status};

/// An event's row, as a sale read it.
#[derive(Clone, Debug)]
pub struct Stock {
    pub event_id: Uuid,
    pub remaining: i64,
    pub version: i64,
    pub fence: i64,
    pub max_per_buyer: Option<i64>,
    pub hold_seconds: i64,
    pub strategy: String,
    /// By the database's clock.
    pub read_at: DateTime<Utc>,
}

impl Stock {
    /// The strategy that must handle this request: its own if it names one, else the event's.
    pub fn strategy_for(&self, request: &Request) -> &str {
        request.strategy.unwrap_or(&self.strategy)
    }
}

/// All that a decision rests on, from one snapshot.
#[derive(Clone, Debug)]
pub struct Books {
    pub stock: Stock,
    /// The buyers' earlier orders: those with the same keys and, under a limit, all with tickets.
    /// One may be listed twice.
    pub earlier: Vec<Order>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Placed(Order),
    Replayed(Order),
    Refused(Refusal),
}

/// What to write, and what to tell each buyer once it is committed.
#[derive(Debug)]
pub struct Decision {
    pub seen: Stock,
    pub remaining: i64,
    /// One for each request, in the same order.
    pub answers: Vec<Answer>,
}

impl Decision {
    pub fn new_orders(&self) -> impl Iterator<Item = &Order> {
        self.answers.iter().filter_map(|answer| match answer {
            Answer::Placed(order) => Some(order),
            _ => None,
        })
    }

    pub fn sells(&self) -> bool {
        self.remaining != self.seen.remaining
    }

    /// The answer of a decision about one request.
    pub fn answer(mut self) -> Answer {
        self.answers.swap_remove(0)
    }
}

/// Decides one event's requests as if they came one after the other.
pub fn decide(books: Books, requests: &[&Request]) -> Decision {
    let Books { stock, earlier } = books;
    let mut remaining = stock.remaining;
    let mut orders: HashMap<Uuid, Order> = HashMap::with_capacity(earlier.len() + requests.len());
    let mut owned: HashMap<&str, i64> = HashMap::with_capacity(requests.len());
    for order in &earlier {
        if orders.insert(order.id, order.clone()).is_none() && order.status.has_tickets() {
            *owned.entry(&order.buyer).or_default() += order.quantity;
        }
    }

    let answers = requests.iter().map(|request| {
        if let Some(order) = orders.get(&request.order_id) {
            return match order.answers(request) {
                true => Answer::Replayed(order.clone()),
                false => Answer::Refused(Refusal::KeyMismatch),
            };
        }
        let has = owned.entry(&request.buyer).or_default();
        if let Some(limit) = stock.max_per_buyer.filter(|limit| *has + request.quantity > *limit) {
            return Answer::Refused(Refusal::BuyerLimit { limit, has: *has });
        }
        if request.quantity > remaining {
            return Answer::Refused(Refusal::SoldOut { remaining });
        }

        remaining -= request.quantity;
        *has += request.quantity;
        let order = new_order(request, &stock);
        orders.insert(order.id, order.clone());
        Answer::Placed(order)
    });
    let answers = answers.collect();
    Decision { seen: stock, remaining, answers }
}

fn new_order(request: &Request, stock: &Stock) -> Order {
    let (status, expires_at) = match request.kind {
        Kind::Purchase => (Status::Confirmed, None),
        Kind::Hold => (Status::Held, Some(stock.read_at + TimeDelta::seconds(stock.hold_seconds))),
    };
    Order {
        id: request.order_id,
        event_id: request.event_id,
        buyer: request.buyer.clone(),
        quantity: request.quantity,
        status,
        created_at: stock.read_at,
        expires_at,
        idempotency_key: request.idempotency_key.clone(),
    }
}
