//! Reading the feed: every change to an event's orders, in commit order.

use std::{fmt, str::FromStr, sync::Arc};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use tokio_postgres::Row;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{connection::Db, details::Details, json::parsed_if_any};
use crate::domain::{ChangeKind, Fault, Order};

/// A place in the feed: a commit, and how many of its changes have been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cursor {
    version: i64,
    read: i64,
}

impl Cursor {
    /// After every change up to this version of the event.
    pub fn after(version: i64) -> Self {
        Self { version: version + 1, read: 0 }
    }

    /// Whether an event at this version cannot have given it out.
    pub fn is_beyond(self, version: i64) -> bool {
        (self.version, self.read) > (version + 1, 0)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.version, self.read)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.trim().split_once('-');
        let number = |digits: &str| digits.parse().ok().filter(|number| *number >= 0);
        let cursor = parts.and_then(|(a, b)| Some(Self { version: number(a)?, read: number(b)? }));
        cursor.ok_or("must be the `next` of an earlier answer, or a seat map's `cursor`")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    pub kind: ChangeKind,
    pub at: DateTime<Utc>,
    /// As it was just after the change.
    pub order: Order,
    /// The seats that came free. Left out if there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub released: Vec<Arc<str>>,
}

pub struct Page {
    pub entries: Vec<Entry>,
    pub next: Cursor,
    /// The event's version, in the same snapshot.
    pub version: i64,
}

/// It has only changes that a synchronous standby has too, so no failover can take one back.
pub async fn page(db: &mut Db, event_id: Uuid, after: Cursor, limit: i64) -> Result<Page, Fault> {
    let select =
        "SELECT e.version, f.version, number, at, kind, order_id, buyer, created_at, status,
                         quantity, expires_at, details,
                         CASE WHEN f.version IS NOT NULL THEN (SELECT boxoffice_await_standby($1)) END
                  FROM events e LEFT JOIN boxoffice_feed_page($1, $2, $3, $4) f ON true
                  WHERE e.id = $1";
    let rows = db.read_durable(select, &[&event_id, &after.version, &after.read, &limit]).await?;
    let version = rows.first().ok_or(Fault::NoSuchEvent)?.try_get(0)?;
    let mut page = Page { entries: Vec::with_capacity(rows.len()), next: after, version };
    for row in &rows {
        if let Some(version) = row.try_get(1)? {
            page.next = Cursor { version, read: row.try_get(2)? };
            page.entries.push(entry(event_id, row)?);
        }
    }
    Ok(page)
}

fn entry(event_id: Uuid, row: &Row) -> Result<Entry, Fault> {
    let details: Details = parsed_if_any(row, 11)?.unwrap_or_default();
    let order = Order {
        id: row.try_get(5)?,
        event_id,
        buyer: row.try_get::<_, &str>(6)?.into(),
        quantity: row.try_get(9)?,
        items: details.items.into_owned(),
        status: named(row.try_get(8)?)?,
        position: details.position,
        created_at: row.try_get(7)?,
        expires_at: row.try_get(10)?,
        confirmed_at: details.confirmed_at,
        ended_at: details.ended_at,
        idempotency_key: None,
        asked: None,
        place: details.place,
        edits: 0,
    };
    let (kind, at) = (named(row.try_get(4)?)?, row.try_get(3)?);
    Ok(Entry { kind, at, order: order.shown(), released: details.released })
}

fn named<'a, T: Deserialize<'a>>(name: &'a str) -> Result<T, Fault> {
    T::deserialize(name.into_deserializer())
        .map_err(|error: serde::de::value::Error| Fault::Unavailable(format!("the feed: {error}")))
}
