//! Orders after they are placed: reading them, and changing their status.
//!
//! A status only changes while the event's row is locked, and in the statement that moves the
//! event's counters.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Db, Row};
use crate::{
    domain::{Order, Status},
    fault::Fault,
};

const COLUMNS: &str =
    "event_id, id, created_at, expires_at, quantity, status::text, buyer, idempotency_key";

pub(super) fn order(row: &Row) -> Result<Order, Fault> {
    Ok(Order {
        id: row.try_get("id")?,
        event_id: row.try_get("event_id")?,
        buyer: row.try_get::<_, &str>("buyer")?.into(),
        quantity: row.try_get("quantity")?,
        status: match row.try_get("status")? {
            "held" => Status::Held,
            "confirmed" => Status::Confirmed,
            "cancelled" => Status::Cancelled,
            _ => Status::Expired,
        },
        created_at: row.try_get("created_at")?,
        expires_at: row.try_get("expires_at")?,
        idempotency_key: row.try_get::<_, Option<&str>>("idempotency_key")?.map(Into::into),
    })
}

pub(super) fn label(status: Status) -> &'static str {
    match status {
        Status::Held => "held",
        Status::Confirmed => "confirmed",
        Status::Cancelled => "cancelled",
        Status::Expired => "expired",
    }
}

pub struct Found {
    pub order: Order,
    /// By the database's clock.
    pub now: DateTime<Utc>,
}

/// Looks orders up by event id and order id. Those that do not exist are left out.
pub async fn find(db: &mut Db, ids: &[(Uuid, Uuid)]) -> Result<Vec<Found>, Fault> {
    let (events, orders): (Vec<Uuid>, Vec<Uuid>) = ids.iter().copied().unzip();
    let select = format!(
        "SELECT {COLUMNS}, statement_timestamp() AS now
                  FROM unnest($1::uuid[], $2::uuid[]) AS asked(event_id, id)
                  JOIN orders USING (event_id, id)"
    );
    let rows = db.read(&select, &[&events, &orders]).await?;
    rows.iter().map(|row| Ok(Found { order: order(row)?, now: row.try_get("now")? })).collect()
}

pub async fn page(
    db: &mut Db,
    event_id: Uuid,
    after: Uuid,
    limit: i64,
) -> Result<Vec<Order>, Fault> {
    let select = format!(
        "SELECT {COLUMNS} FROM orders WHERE event_id = $1 AND id > $2 ORDER BY id LIMIT $3"
    );
    db.read(&select, &[&event_id, &after, &limit]).await?.iter().map(order).collect()
}

/// Wraps an UPDATE of orders that returns `(event_id, quantity, was, status)`, so that the
/// events' counters follow it. Yields the number of orders moved for each event.
macro_rules! moving_counters {
    ($update:literal) => {
        concat!(
            "WITH moved AS (", $update, "), change AS (
                 SELECT event_id, count(*) AS orders,
                        sum(quantity * ((status = 'confirmed')::int - (was = 'confirmed')::int)) AS sold,
                        sum(quantity * ((status = 'held')::int - (was = 'held')::int)) AS held
                 FROM moved GROUP BY event_id
             )
             UPDATE events
             SET sold = events.sold + change.sold, held = events.held + change.held,
                 remaining = remaining - change.sold - change.held, version = version + 1
             FROM change WHERE id = change.event_id
             RETURNING change.orders"
        )
    };
}

/// Stores each order's new status. It is paired with the status that the order had.
pub async fn store_statuses(db: &mut Db, moves: &[(Status, &Order)]) -> Result<(), Fault> {
    let update = moving_counters!(
        "UPDATE orders SET status = new.status
         FROM unnest($1::uuid[], $2::uuid[], $3::order_status[], $4::order_status[])
              AS new(event_id, id, was, status)
         WHERE orders.event_id = new.event_id AND orders.id = new.id
         RETURNING orders.event_id, quantity, new.was, new.status"
    );
    let (events, ids, was, statuses): (Vec<Uuid>, Vec<Uuid>, Vec<&str>, Vec<&str>) = moves
        .iter()
        .map(|(was, order)| (order.event_id, order.id, label(*was), label(order.status)))
        .collect();
    db.write(update, &[&events, &ids, &was, &statuses]).await.map(drop)
}

/// The events of the `limit` most overdue holds, apart from the events in `except`.
pub async fn events_with_overdue_holds(
    db: &mut Db,
    except: &[Uuid],
    limit: i64,
) -> Result<Vec<Uuid>, Fault> {
    let select = "SELECT DISTINCT event_id FROM (
                      SELECT event_id FROM orders
                      WHERE status = 'held' AND expires_at <= now() AND event_id <> ALL($1)
                      ORDER BY expires_at LIMIT $2
                  ) overdue";
    db.read(select, &[&except, &limit]).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// Expires up to `limit` overdue holds of these events, and says how many it found.
pub async fn expire_holds(db: &mut Db, events: &[Uuid], limit: i64) -> Result<i64, Fault> {
    let update = moving_counters!(
        "UPDATE orders SET status = 'expired'
         WHERE ctid = ANY(ARRAY(
             SELECT ctid FROM orders
             WHERE status = 'held' AND expires_at <= now()
               AND (event_id IN (SELECT unnest($1::uuid[]))) IS TRUE
             ORDER BY expires_at LIMIT $2))
         RETURNING event_id, quantity, 'held'::order_status AS was, status"
    );
    db.write(update, &[&events, &limit])
        .await?
        .iter()
        .map(|row| Ok(row.try_get::<_, i64>(0)?))
        .sum()
}

/// How long it is until the next hold runs out.
pub async fn next_expiry(db: &mut Db) -> Result<Option<Duration>, Fault> {
    let select = "SELECT expires_at, now() FROM orders WHERE status = 'held' AND expires_at > now()
                  ORDER BY expires_at LIMIT 1";
    let Some(row) = db.read(select, &[]).await?.pop() else { return Ok(None) };
    let (expiry, now): (DateTime<Utc>, DateTime<Utc>) = (row.try_get(0)?, row.try_get(1)?);
    Ok((expiry - now).to_std().ok())
}
