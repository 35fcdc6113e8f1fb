//! Reading the waiting list, while the event's row is locked.

use uuid::Uuid;

use super::{connection::Db, orders};
use crate::domain::{Books, Fault};

const ORDERS_PER_READ: usize = 2000;

/// Adds to the books the waiting orders that could be offered something if `freed` tickets come
/// free. No waiting order fitted before, so each offer needs at least one of those.
pub async fn load(db: &mut Db, books: &mut Books, freed: i64) -> Result<(), Fault> {
    let (event_id, largest) = (books.event.id, books.event.available() + freed);
    // Those in the books already may be about to leave the line.
    let most = freed + books.line.len() as i64;
    let select =
        "SELECT ARRAY(SELECT boxoffice_next_in_line(id, $2, $3)) FROM events WHERE id = $1";
    let mut ids: Vec<Uuid> = db.read(select, &[&event_id, &largest, &most]).await?[0].try_get(0)?;
    ids.retain(|id| !books.orders.contains_key(id));
    for ids in ids.chunks(ORDERS_PER_READ) {
        orders::find(db, event_id, ids).await?.into_iter().for_each(|order| books.insert(order));
    }
    Ok(())
}
