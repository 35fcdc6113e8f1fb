//! Reading orders. They are written only by a commit.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{connection::Db, json::all_parsed};
use crate::domain::{Fault, Order, Status, buyers_ids, order_id};

#[derive(Clone, Default)]
pub struct Filter {
    pub buyer: Option<String>,
    pub status: Option<Status>,
}

pub async fn get(db: &mut Db, event_id: Uuid, id: Uuid) -> Result<Option<Order>, Fault> {
    let before = Uuid::from_u128(id.as_u128().saturating_sub(1));
    Ok(between(db, event_id, (before, id), &Filter::default(), 1).await?.pop())
}

/// By id. A buyer's orders lie side by side, so they are found at once.
pub async fn page(
    db: &mut Db,
    event_id: Uuid,
    filter: &Filter,
    after: Uuid,
    limit: i64,
) -> Result<Vec<Order>, Fault> {
    let ids = match &filter.buyer {
        Some(buyer) => buyers_ids(order_id(event_id, buyer, None)),
        None => Uuid::nil()..=Uuid::max(),
    };
    between(db, event_id, (after.max(*ids.start()), *ids.end()), filter, limit).await
}

async fn between(
    db: &mut Db,
    event_id: Uuid,
    (after, last): (Uuid, Uuid),
    filter: &Filter,
    limit: i64,
) -> Result<Vec<Order>, Fault> {
    let select = "SELECT boxoffice_order_page($1, $2, $3, $4, $5, $6)";
    let status = filter.status.map(Status::name);
    all_parsed(
        db.read_often(select, &[&event_id, &after, &last, &filter.buyer, &status, &limit]).await?,
    )
}

/// Without their positions.
pub(super) async fn find(db: &mut Db, event_id: Uuid, ids: &[Uuid]) -> Result<Vec<Order>, Fault> {
    let select = "SELECT to_json(found) FROM unnest($2) wanted, LATERAL (
                      SELECT * FROM boxoffice_orders WHERE event_id = $1 AND id = wanted OFFSET 0) found";
    all_parsed(db.read(select, &[&event_id, &ids]).await?)
}

/// The event and the id of the most overdue holds, apart from those of the events in `except`.
pub async fn overdue(db: &mut Db, except: &[Uuid], limit: i64) -> Result<Vec<(Uuid, Uuid)>, Fault> {
    // With the limit hidden from it, the planner takes the plan that starts fastest: the index.
    let select = "SELECT event_id, id FROM orders
                  WHERE status = 'held' AND expires_at <= now() AND event_id <> ALL($1)
                  ORDER BY expires_at LIMIT (SELECT $2)";
    let rows = db.read(select, &[&except, &limit]).await?;
    rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
}

/// How long it is until the next hold runs out.
pub async fn next_expiry(db: &mut Db) -> Result<Option<Duration>, Fault> {
    let select =
        "SELECT min(expires_at), now() FROM orders WHERE status = 'held' AND expires_at > now()";
    let row = db.read(select, &[]).await?.swap_remove(0);
    let (expiry, now): (Option<DateTime<Utc>>, DateTime<Utc>) = (row.try_get(0)?, row.try_get(1)?);
    Ok(expiry.and_then(|expiry| (expiry - now).to_std().ok()))
}
