//! What the service has stored of one event, as its API shows it.

use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::goods::{Tickets, seat_number, type_number};
pub use crate::domain::Status;
use crate::lab::api::Api;

#[derive(Clone, Debug, Default)]
pub struct Stored {
    pub counters: Counters,
    pub orders: Vec<Shown>,
    /// The order after each change, in the order of the commits.
    pub feed: Vec<Shown>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Counters {
    pub capacity: u32,
    pub remaining: i64,
    pub sold: i64,
    pub held: i64,
    pub version: i64,
    #[serde(default)]
    pub types: Vec<TypeCounters>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TypeCounters {
    pub sold: i64,
    pub held: i64,
}

/// An order as it was shown once: in an answer, in the feed or in the list.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "OrderJson")]
pub struct Shown {
    pub id: Uuid,
    pub buyer: Box<str>,
    pub status: Status,
    pub tickets: Tickets,
    pub created_at: DateTime<Utc>,
    /// While it is held.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct OrderJson {
    id: Uuid,
    buyer: Box<str>,
    status: Status,
    quantity: u32,
    #[serde(default)]
    items: Vec<ItemJson>,
    created_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct ItemJson {
    r#type: String,
    quantity: u32,
    #[serde(default)]
    seats: Vec<String>,
    #[serde(default)]
    apart: bool,
}

impl TryFrom<OrderJson> for Shown {
    type Error = anyhow::Error;

    fn try_from(order: OrderJson) -> anyhow::Result<Self> {
        let OrderJson { id, buyer, status, quantity, items, created_at, expires_at } = order;
        let mut tickets = Tickets::plain(if items.is_empty() { quantity } else { 0 });
        for item in &items {
            let count = &mut tickets.counts[type_number(&item.r#type).context("no such type")?];
            *count = count.saturating_add(item.quantity);
            tickets.apart |= item.apart;
        }
        let seats = items.iter().flat_map(|item| &item.seats).map(|name| seat_number(name));
        tickets.seats = seats.collect::<Option<_>>().context("no such seat")?;
        tickets.seats.sort_unstable();
        let expires_at = expires_at.filter(|_| status == Status::Held);
        Ok(Self { id, buyer, status, tickets, created_at, expires_at })
    }
}

impl std::fmt::Display for Shown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let status = format!("{:?}", self.status).to_lowercase();
        write!(f, "order {} is {status}, with {}", self.id, self.tickets)
    }
}

impl Stored {
    pub async fn read(api: &Api, event_id: Uuid) -> anyhow::Result<Self> {
        let (event, mut feed) = (format!("/events/{event_id}"), Feed::default());
        // The pages are not one snapshot, so read again if a hold expired in the middle.
        for _ in 0..100 {
            let counters: Counters = api.get(&event).await?;
            feed.catch_up(api, &event).await.context("cannot read the event's feed")?;
            let orders = api.all(&format!("{event}/orders")).await?;
            if api.get::<Counters>(&event).await? == counters {
                return Ok(Self { counters, orders, feed: feed.changes });
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        anyhow::bail!("event {event_id} keeps changing, so it cannot be audited")
    }
}

#[derive(Default)]
struct Feed {
    changes: Vec<Shown>,
    /// The query parameter that continues after them.
    after: String,
}

impl Feed {
    async fn catch_up(&mut self, api: &Api, event: &str) -> anyhow::Result<()> {
        #[derive(Deserialize)]
        struct Page {
            items: Vec<Change>,
            next: Value,
        }
        #[derive(Deserialize)]
        struct Change {
            order: Shown,
        }
        loop {
            let page: Page = api.get(&format!("{event}/changes?limit=1000&{}", self.after)).await?;
            if page.items.is_empty() {
                return Ok(());
            }
            self.changes.extend(page.items.into_iter().map(|change| change.order));
            self.after = serde_urlencoded::to_string([("after", page.next)])?;
        }
    }
}
