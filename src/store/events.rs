//! Events: creating, reading, locking, changing and auditing them.

use sqlx::{FromRow, Row, query};
use uuid::Uuid;

use super::Db;
use crate::{
    domain::{Audit, Event, EventChange, Refusal},
    fault::Fault,
};

/// Always in the order of their ids, so that two transactions cannot deadlock.
const LOCK: &str = "SELECT FROM events WHERE id = ANY($1) ORDER BY id FOR NO KEY UPDATE";

/// For work on many events, which gives up soon so that one blocked event cannot stall the rest.
pub const BEGIN_IMPATIENTLY: &str = "BEGIN; SET LOCAL lock_timeout = '100ms'";

pub async fn create(db: &mut Db, event: &Event) -> Result<(), Fault> {
    let insert =
        "INSERT INTO events (id, name, capacity, remaining, strategy, max_per_buyer, hold_seconds)
                  VALUES ($1, $2, $3, $4, $5, $6, $7)";
    db.write(with_settings(insert, event)).await.map(drop)
}

pub async fn get(db: &mut Db, id: Uuid) -> Result<Event, Fault> {
    db.first(query("SELECT * FROM events WHERE id = $1").bind(id)).await?.ok_or(Fault::NoSuchEvent)
}

pub async fn page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    db.all(query("SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2").bind(after).bind(limit))
        .await
}

/// Like [`page`], for the events that use `redis-gate`.
pub async fn gated_page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    let select =
        "SELECT * FROM events WHERE strategy = 'redis-gate' AND id > $1 ORDER BY id LIMIT $2";
    db.all(query(select).bind(after).bind(limit)).await
}

pub async fn lock(db: &mut Db, ids: &[Uuid]) -> Result<(), Fault> {
    db.run(query(LOCK).bind(ids)).await.map(drop)
}

pub async fn change(
    db: &mut Db,
    id: Uuid,
    change: EventChange,
) -> Result<Result<Event, Refusal>, Fault> {
    db.begin("BEGIN").await?;
    lock(db, &[id]).await?;
    let changed = change.apply(get(db, id).await?);
    if let Ok(event) = &changed {
        let update = "UPDATE events SET name = $2, capacity = $3, remaining = $4, strategy = $5,
                                        max_per_buyer = $6, hold_seconds = $7, version = $8
                      WHERE id = $1";
        db.write(with_settings(update, event).bind(event.version)).await?;
    }
    db.commit().await?;
    Ok(changed)
}

fn with_settings(
    sql: &'static str,
    event: &Event,
) -> sqlx::query::Query<'static, sqlx::Postgres, sqlx::postgres::PgArguments> {
    query(sql)
        .bind(event.id)
        .bind(&event.name)
        .bind(event.capacity)
        .bind(event.remaining)
        .bind(&event.strategy)
        .bind(event.max_per_buyer)
        .bind(event.hold_seconds)
}

/// Counts the order rows, because a lost update leaves the stock counter looking right. It is
/// one statement, and so one snapshot, even in the middle of a sale.
pub async fn audit(db: &mut Db, id: Uuid) -> Result<Audit, Fault> {
    let select = "
        SELECT events.*, counted.* FROM events, LATERAL (
            SELECT coalesce(sum(quantity) FILTER (WHERE status = 'confirmed'), 0)::bigint AS in_confirmed,
                   coalesce(sum(quantity) FILTER (WHERE status = 'held'), 0)::bigint AS in_held,
                   count(*) AS orders
            FROM orders WHERE event_id = events.id
        ) counted WHERE id = $1";
    // A bitmap scan visits the orders as they lie on disk, which is not the order of their ids.
    db.begin("BEGIN; SET LOCAL enable_bitmapscan = on; SET LOCAL enable_indexscan = off").await?;
    let row = db.run(query(select).bind(id)).await?.pop().ok_or(Fault::NoSuchEvent)?;
    db.rollback().await?;
    let count = |column: &str| row.try_get::<i64, _>(column);
    Ok(Audit::of(
        &Event::from_row(&row)?,
        count("in_confirmed")?,
        count("in_held")?,
        count("orders")?,
    ))
}
