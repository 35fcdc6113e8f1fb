//! Orders after they are placed: reading them, and changing their status.
//!
//! A status only changes while the event's row is locked, and in the statement that moves the
//! event's counters.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{FromRow, query};
use uuid::Uuid;

use super::Db;
use crate::{
    domain::{Order, Status},
    fault::Fault,
};

#[derive(FromRow)]
pub struct Found {
    #[sqlx(flatten)]
    pub order: Order,
    /// By the database's clock.
    pub now: DateTime<Utc>,
}

/// Looks orders up by event id and order id. Those that do not exist are left out.
pub async fn find(db: &mut Db, ids: &[(Uuid, Uuid)]) -> Result<Vec<Found>, Fault> {
    let (events, orders): (Vec<Uuid>, Vec<Uuid>) = ids.iter().copied().unzip();
    let select = "SELECT orders.*, statement_timestamp() AS now
                  FROM unnest($1::uuid[], $2::uuid[]) AS asked(event_id, id)
                  JOIN orders USING (event_id, id)";
    db.all(query(select).bind(events).bind(orders)).await
}

pub async fn page(
    db: &mut Db,
    event_id: Uuid,
    after: Uuid,
    limit: i64,
) -> Result<Vec<Order>, Fault> {
    let select = "SELECT * FROM orders WHERE event_id = $1 AND id > $2 ORDER BY id LIMIT $3";
    db.all(query(select).bind(event_id).bind(after).bind(limit)).await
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
    let (events, ids, was, statuses): (Vec<Uuid>, Vec<Uuid>, Vec<Status>, Vec<Status>) =
        moves.iter().map(|(was, order)| (order.event_id, order.id, *was, order.status)).collect();
    db.write(query(update).bind(events).bind(ids).bind(was).bind(statuses)).await.map(drop)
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
    let rows: Vec<(Uuid,)> = db.all(query(select).bind(except).bind(limit)).await?;
    Ok(rows.into_iter().map(|(id,)| id).collect())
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
    let counts: Vec<(i64,)> = db.all(query(update).bind(events).bind(limit)).await?;
    Ok(counts.iter().map(|(count,)| count).sum())
}

/// How long it is until the next hold runs out.
pub async fn next_expiry(db: &mut Db) -> Result<Option<Duration>, Fault> {
    let select = "SELECT expires_at, now() FROM orders WHERE status = 'held' AND expires_at > now()
                  ORDER BY expires_at LIMIT 1";
    let next: Option<(DateTime<Utc>, DateTime<Utc>)> = db.first(query(select)).await?;
    Ok(next.and_then(|(expiry, now)| (expiry - now).to_std().ok()))
}
