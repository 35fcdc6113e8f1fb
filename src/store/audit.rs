//! Counting an event's orders, because a lost update leaves the stock counter looking right.

use uuid::Uuid;

use super::{connection::Db, json::parsed};
use crate::domain::{Audit, Fault};

/// One statement, and so one snapshot, even in the middle of a sale.
const COUNT: &str = "
    WITH item AS (
        SELECT id, status, line.* FROM orders,
             jsonb_to_recordset(items) line (type text, quantity bigint, seats text[])
        WHERE event_id = $1 AND status IN ('held', 'confirmed')
          AND EXISTS (SELECT FROM boxoffice_types WHERE event_id = $1)
    ), seat AS (
        SELECT name, order_id, sum(in_orders) AS in_orders, sum(in_table) AS in_table
        FROM (SELECT unnest(seats) COLLATE \"C\", id, 1, 0 FROM item
              UNION ALL SELECT seat, order_id, 0, 1 FROM boxoffice_taken_seats WHERE event_id = $1
             ) listed (name, order_id, in_orders, in_table)
        GROUP BY name, order_id
    )
    SELECT to_json(e), to_json(counted) FROM boxoffice_events e, (
        SELECT count(*) AS orders, count(*) FILTER (WHERE status = 'waiting') AS waiting,
               coalesce(sum(quantity) FILTER (WHERE status = 'confirmed'), 0) AS sold,
               coalesce(sum(quantity) FILTER (WHERE status = 'held'), 0) AS held,
               ARRAY(SELECT json_build_object('name', type,
                         'sold', coalesce(sum(item.quantity) FILTER (WHERE item.status = 'confirmed'), 0),
                         'held', coalesce(sum(item.quantity) FILTER (WHERE item.status = 'held'), 0))
                     FROM item GROUP BY type) AS types,
               (SELECT count(*) FROM (SELECT FROM seat GROUP BY name HAVING sum(in_orders) > 1) twice)
                   AS seats_sold_twice,
               (SELECT count(*) FROM seat WHERE in_orders <> in_table) AS seats_adrift
        FROM orders WHERE event_id = $1
    ) counted WHERE e.id = $1";

pub async fn audit(db: &mut Db, event_id: Uuid) -> Result<Audit, Fault> {
    // A bitmap scan visits the orders as they lie on disk, which is not the order of their ids.
    db.begin("BEGIN; SET LOCAL enable_indexscan = off; SET LOCAL jit = off").await?;
    let row = db.read(COUNT, &[&event_id]).await?.pop().ok_or(Fault::NoSuchEvent)?;
    db.rollback().await?;
    Ok(Audit::of(&parsed(&row, 0)?, parsed(&row, 1)?))
}
