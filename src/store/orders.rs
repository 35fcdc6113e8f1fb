//! Reading orders. They are written only by a commit.

use std::time::Duration;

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

/// Holds that have run out, or soon will.
#[derive(Default)]
pub struct Due {
    /// The event and the id of each.
    pub overdue: Vec<(Uuid, Uuid)>,
    pub more_soon: bool,
    /// Why a Citus worker's are missing.
    pub failure: Option<String>,
}

/// The most overdue, up to `limit` from each server, apart from those of the events in `except`.
pub async fn due(db: &mut Db, soon: Duration, except: &[Uuid], limit: i64) -> Result<Due, Fault> {
    let select = match db.is_on_citus() {
        false => {
            "SELECT event_id, id, expires_at <= now(), NULL::text
             FROM boxoffice_due_in('orders', now() + $1 * interval '1 ms', $2, $3)"
        }
        true => {
            "SELECT event_id, id, expires_at <= now(), failure
             FROM boxoffice_due_everywhere(now() + $1 * interval '1 ms', $2, $3)"
        }
    };
    let mut due = Due::default();
    for row in db.read(select, &[&(soon.as_millis() as i64), &except, &limit]).await? {
        match row.try_get(2)? {
            Some(true) => due.overdue.push((row.try_get(0)?, row.try_get(1)?)),
            Some(false) => due.more_soon = true,
            None => due.failure = row.try_get(3)?,
        }
    }
    Ok(due)
}
