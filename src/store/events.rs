//! Events: creating, reading, locking, changing and auditing them.

use uuid::Uuid;

use super::{Db, Param, Row};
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
    db.write(insert, &settings(event)[..7]).await.map(drop)
}

pub async fn get(db: &mut Db, id: Uuid) -> Result<Event, Fault> {
    let found = db.read("SELECT * FROM events WHERE id = $1", &[&id]).await?;
    event(found.first().ok_or(Fault::NoSuchEvent)?)
}

pub async fn page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    let select = "SELECT * FROM events WHERE id > $1 ORDER BY id LIMIT $2";
    db.read(select, &[&after, &limit]).await?.iter().map(event).collect()
}

/// Like [`page`], for the events that use `redis-gate`.
pub async fn gated_page(db: &mut Db, after: Uuid, limit: i64) -> Result<Vec<Event>, Fault> {
    let select =
        "SELECT * FROM events WHERE strategy = 'redis-gate' AND id > $1 ORDER BY id LIMIT $2";
    db.read(select, &[&after, &limit]).await?.iter().map(event).collect()
}

pub async fn lock(db: &mut Db, ids: &[Uuid]) -> Result<(), Fault> {
    db.read(LOCK, &[&ids]).await.map(drop)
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
        db.write(update, &settings(event)).await?;
    }
    db.commit().await?;
    Ok(changed)
}

fn settings(event: &Event) -> [&dyn Param; 8] {
    [
        &event.id,
        &event.name,
        &event.capacity,
        &event.remaining,
        &event.strategy,
        &event.max_per_buyer,
        &event.hold_seconds,
        &event.version,
    ]
}

fn event(row: &Row) -> Result<Event, Fault> {
    Ok(Event {
        id: row.try_get("id")?,
        name: row.try_get("name")?,
        capacity: row.try_get("capacity")?,
        remaining: row.try_get("remaining")?,
        sold: row.try_get("sold")?,
        held: row.try_get("held")?,
        strategy: row.try_get("strategy")?,
        max_per_buyer: row.try_get("max_per_buyer")?,
        hold_seconds: row.try_get("hold_seconds")?,
        version: row.try_get("version")?,
        fence: row.try_get("fence")?,
    })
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
    let row = db.read(select, &[&id]).await?.pop().ok_or(Fault::NoSuchEvent)?;
    db.rollback().await?;
    let count = |column: &str| row.try_get::<_, i64>(column);
    Ok(Audit::of(&event(&row)?, count("in_confirmed")?, count("in_held")?, count("orders")?))
}
