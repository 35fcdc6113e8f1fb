//! What a decision rests on: an event, and the orders, buyers and seats that its commands are about.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    change::Change,
    event::Event,
    hall::Hall,
    order::{Order, Status},
    order_id::BuyerId,
};

#[derive(Clone, Debug)]
pub struct Books {
    pub event: Event,
    /// By the database's clock.
    pub now: DateTime<Utc>,
    /// For an event with seats.
    pub hall: Option<Hall>,
    /// An order that is not here does not exist, as far as the rules know.
    pub orders: HashMap<Uuid, Order>,
    /// The tickets that count toward each buyer's limit. A buyer who is not here has none.
    pub owned: HashMap<BuyerId, i64>,
    /// The waiting ones among `orders`, by their place. It needs those that an offer could reach.
    pub line: BTreeMap<i64, Uuid>,
    /// The highest place on the whole waiting list.
    pub last_place: i64,
}

impl Books {
    pub fn new(event: Event, now: DateTime<Utc>, hall: Option<Hall>) -> Self {
        let (orders, owned, line) = Default::default();
        Self { event, now, hall, orders, owned, line, last_place: 0 }
    }

    /// Notes an order that the counters include already.
    pub fn insert(&mut self, order: Order) {
        match order.place {
            Some(place) if order.status == Status::Waiting => {
                self.line.insert(place, order.id);
                self.last_place = self.last_place.max(place);
            }
            Some(place) if self.line.get(&place) == Some(&order.id) => {
                self.line.remove(&place);
            }
            _ => {}
        }
        self.orders.insert(order.id, order);
    }

    pub fn record(&mut self, change: &Change) {
        let (event, order) = (&mut self.event, &change.order);
        event.sold += change.sold();
        event.held += change.held();
        event.remaining -= change.tickets(Status::has_tickets);
        let waiting = change.sides().filter(|(order, _)| order.status == Status::Waiting);
        event.waiting += waiting.map(|(_, sign)| sign).sum::<i64>();
        for (name, sold, held) in change.by_type() {
            if let Some(kind) = event.types.iter_mut().find(|kind| kind.name == *name) {
                kind.sold += sold;
                kind.held += held;
            }
        }
        if let Some(hall) = &mut self.hall {
            hall.follow(change.released(), order.status, &order.items);
        }
        *self.owned.entry(BuyerId::of(order.id)).or_default() +=
            change.tickets(Status::counts_toward_limit);
        self.insert(order.clone());
    }
}
