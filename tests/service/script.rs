//! Random requests to a small show, both as HTTP and as the commands that they stand for.

use boxoffice::domain::{
    Action, Amendment, Answer, Books, Command, Goods, Hall, Kind, NewEvent, Order, Request, Status,
};
use chrono::{DateTime, TimeDelta, Utc};
use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use serde_json::{Value, from_value, json};
use uuid::Uuid;

use crate::support::{any, named_seats};

const PAST: &str = "2001-01-01T00:00:00Z";
const FUTURE: &str = "2200-01-01T00:00:00Z";

pub struct Step {
    /// The method, and what follows the event's path.
    pub line: String,
    pub body: Value,
    pub key: Option<String>,
    pub command: Command,
}

pub struct Script {
    random: SmallRng,
    pub has_waiting_list: bool,
    has_types: bool,
    /// Every order that was asked for, the latest last.
    asked: Vec<(Kind, Value, String)>,
}

/// As [`crate::support::Answered::outcome`] gives it.
pub fn outcome(answer: &Answer) -> &'static str {
    match answer {
        Answer::Placed(_) => "placed",
        Answer::Replayed(_) => "replayed",
        Answer::Refused(refusal) => refusal.code(),
        _ => "ok",
    }
}

fn types(back_row: i64, standing: i64, standing_closes_at: Option<&str>) -> Value {
    let rows = json!([{"name": "A", "seats": 6}, {"name": "A", "first": 7, "seats": 4}, {"name": "B", "seats": back_row}]);
    json!([
        {"name": "stalls", "rows": rows},
        {"name": "standing", "capacity": standing, "closes_at": standing_closes_at},
    ])
}

fn goods(body: &Value) -> Option<Goods> {
    let (quantity, items) =
        (from_value(body["quantity"].clone()), from_value(body["items"].clone()));
    Goods::parse(quantity.unwrap(), items.unwrap()).unwrap()
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let (has_waiting_list, has_types) = (seed % 4 != 3, seed % 3 != 2);
        Self {
            random: SmallRng::seed_from_u64(seed),
            has_waiting_list,
            has_types,
            asked: Vec::new(),
        }
    }

    pub fn event(&self) -> Value {
        json!({"name": "Concert", "capacity": 15, "types": self.has_types.then(|| types(3, 4, None))})
    }

    pub fn books(&self, id: Uuid, now: DateTime<Utc>) -> Books {
        let new: NewEvent = from_value(self.event()).unwrap();
        let hall = new.types.clone().map(|types| Hall::new(types.seating, std::iter::empty()));
        Books::new(new.to_event(id).unwrap(), now, hall)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.random).unwrap()
    }

    /// Mostly one that has not ended. The choice does not depend on the ids, which the event's changes.
    pub fn an_order<'a>(&mut self, books: &'a Books) -> Option<&'a Order> {
        let any_status = self.random.random_bool(0.2);
        let orders = books.orders.values();
        let mut orders: Vec<_> =
            orders.filter(|it| any_status || it.status != Status::Cancelled).collect();
        orders.sort_by_key(|order| order.idempotency_key.clone());
        orders.choose(&mut self.random).copied()
    }

    pub fn next(&mut self, books: &Books) -> Step {
        match (self.random.random_range(0..20), self.an_order(books)) {
            (0..=1, _) => self.configure(),
            (2..=11, Some(order)) => self.follow_up(order, books.now),
            _ => self.place(books.event.id),
        }
    }

    fn place(&mut self, event_id: Uuid) -> Step {
        let kinds = [Kind::Purchase, Kind::Hold, Kind::Hold, Kind::Waitlist, Kind::Waitlist];
        let kind = self.pick(&kinds[..if self.has_waiting_list { 5 } else { 3 }]);
        let mut body = json!({"buyer": self.pick(&["ana", "ben", "cy", "di"])});
        if self.has_types {
            body["items"] = (0..self.pick(&[1, 1, 1, 2, 3])).map(|line| self.item(line)).collect();
        } else {
            body["quantity"] = self.pick(&[1, 2, 5]).into();
        }
        let (kind, body, key) = match (self.random.random_range(0..12), self.asked.last().cloned())
        {
            (0, Some(again)) => again,
            (1, Some((_, body, key))) => (kind, body, key),
            _ => (kind, body, format!("key-{}", self.asked.len())),
        };
        self.asked.push((kind, body.clone(), key.clone()));
        let (buyer, goods) = (body["buyer"].as_str().unwrap().into(), goods(&body).unwrap());
        let command =
            Command::Place(Request::new(event_id, kind, buyer, goods, Some((*key).into())).into());
        let route = match kind {
            Kind::Purchase => "purchases",
            Kind::Hold => "holds",
            Kind::Waitlist => "waitlist",
        };
        Step { line: format!("POST /{route}"), body, key: Some(key), command }
    }

    /// Each line of a basket has seats of its own to name.
    fn item(&mut self, line: usize) -> Value {
        let quantity = self.pick(&[1, 2, 3, 3, 4]);
        match self.random.random_range(0..8) {
            0 => named_seats(
                "stalls",
                self.pick(&[["A-2", "B-3"], ["A-5 A-8", "B-1"], ["A-3", "A-10"]][line]),
            ),
            1 => json!({"type": "stalls", "quantity": quantity, "apart": true}),
            2 | 3 => any("standing", quantity),
            _ => any("stalls", quantity),
        }
    }

    fn follow_up(&mut self, order: &Order, now: DateTime<Utc>) -> Step {
        let (path, flag) = (format!("/orders/{}", order.id), self.random.random_bool(0.4));
        let amend = |body: Value, expires_at| {
            let action = Action::Amend(Amendment { keep: goods(&body), expires_at });
            (format!("PATCH {path}"), body, action)
        };
        let (line, body, action) = match (self.random.random_range(0..10), order.items.last()) {
            (0..=2, _) => (
                format!("POST {path}/confirm"),
                json!({"revive": flag}),
                Action::Confirm { revive: flag },
            ),
            (3..=6, _) => {
                let body = if flag { json!({"only_if": "held"}) } else { json!({}) };
                (format!("POST {path}/cancel"), body, Action::Cancel { only_if_held: flag })
            }
            (7, _) => {
                let end = now + TimeDelta::hours(1);
                amend(json!({"expires_at": end}), Some(end))
            }
            (8, Some(item)) => {
                let seat = item.seats.last().map(|seat| named_seats(&item.ticket_type, seat));
                amend(json!({"items": [seat.unwrap_or(any(&item.ticket_type, 1))]}), None)
            }
            _ => amend(json!({"quantity": self.pick(&[1, 2])}), None),
        };
        Step { line, body, key: None, command: Command::FollowUp { order_id: order.id, action } }
    }

    fn configure(&mut self) -> Step {
        let seldom = |time| [None, None, None, None, Some(time)];
        let body = match self.random.random_range(0..5) {
            0 => json!({"capacity": self.random.random_range(8..20)}),
            1 => json!({"max_per_buyer": self.pick(&[None, None, Some(6)])}),
            2 if self.has_types => {
                json!({"types": types(self.pick(&[2, 3, 5]), self.pick(&[2, 6]), self.pick(&seldom(PAST)))})
            }
            3 => json!({"opens_at": self.pick(&seldom(FUTURE)), "closes_at": null}),
            _ => json!({"opens_at": null, "closes_at": self.pick(&seldom(PAST))}),
        };
        let command = Command::Configure(Box::new(from_value(body.clone()).unwrap()));
        Step { line: "PATCH".into(), body, key: None, command }
    }
}
