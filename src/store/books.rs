//! The books as Postgres has them.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uuid::Uuid;

use super::{
    connection::Db,
    halls::{self, SeatMap},
    json::parsed,
    param::Params,
};
use crate::domain::{Action, Books, BuyerId, Command, Event, Fault, Order};

/// What some commands need to know.
#[derive(Default)]
pub struct Asks {
    pub(super) event: Vec<Uuid>,
    pub(super) order: Vec<Option<Uuid>>,
    pub(super) takes: Vec<bool>,
}

impl Asks {
    pub fn add(&mut self, event_id: Uuid, command: &Command) {
        self.event.push(event_id);
        self.order.push(command.order_id());
        self.takes.push(matches!(
            command,
            Command::Place(_) | Command::FollowUp { action: Action::Confirm { revive: true }, .. }
        ));
    }
}

/// The answer to [`Asks`], from one snapshot.
#[derive(Default, Deserialize)]
pub struct Truth {
    pub(super) now: DateTime<Utc>,
    events: Vec<EventTruth>,
    orders: Vec<Order>,
    /// An event, one id of a buyer, and the buyer's tickets.
    owned: Vec<(Uuid, Uuid, Option<i64>)>,
}

#[derive(Deserialize)]
struct EventTruth {
    event: Event,
    has_overdue: bool,
}

/// One event's part of a [`Truth`]. Its books have no hall.
pub struct Found {
    pub books: Books,
    /// Whether the event has a hold whose time has run out.
    pub has_overdue: bool,
    /// Buyers who have too many orders to count in a hurry.
    pub uncounted: Vec<BuyerId>,
}

impl Truth {
    /// An event that does not exist is left out.
    pub fn by_event(self) -> HashMap<Uuid, Found> {
        let open = |EventTruth { event, has_overdue }| {
            let books = Books::new(event, self.now, None);
            (books.event.id, Found { books, has_overdue, uncounted: Vec::new() })
        };
        let mut events: HashMap<Uuid, Found> = self.events.into_iter().map(open).collect();
        for order in self.orders {
            events.entry(order.event_id).and_modify(|found| found.books.insert(order));
        }
        for (event_id, id, tickets) in self.owned {
            events.entry(event_id).and_modify(|found| match tickets {
                Some(tickets) => drop(found.books.owned.insert(BuyerId::of(id), tickets)),
                None => found.uncounted.push(BuyerId::of(id)),
            });
        }
        events
    }
}

/// Begins a transaction, locks the event's row, and then reads what the asks need, its most
/// overdue holds and its seats. `known` is an earlier copy of those.
pub async fn lock(
    db: &mut Db,
    event_id: Uuid,
    asks: &Asks,
    wait: Duration,
    known: Option<SeatMap>,
) -> Result<Found, Fault> {
    let select = "SELECT terms, version, types, taken, changes, books, last_place
                  FROM boxoffice_lock_books($1, $2, $3, $4, $5, $6)";
    let (wait_ms, (terms, version)) = (wait.as_millis() as i32, halls::stamp(known.as_ref()));
    let params: Params = &[&event_id, &asks.order, &asks.takes, &wait_ms, &terms, &version];
    let row = db.begin_with(select, params).await?.swap_remove(0);
    let found = parsed::<Truth>(&row, 5)?.by_event().remove(&event_id);
    let mut found = found.ok_or(Fault::NoSuchEvent)?;
    found.books.last_place = row.try_get(6)?;
    if found.books.event.is_seated() {
        found.books.hall = Some(halls::updated(known, row).await?.hall);
    }
    Ok(found)
}
