//! Lock a number in Postgres's own lock manager, until the transaction ends.
//!
//! ```text
//! A: lock 4711, read 1, write 0, commit
//! B: lock 4711 ....... waits ........... read 0: sold out
//! ```
//!
//! Choose it when there is no one row to lock. It needs no lease and cannot be released too early.
//! But it stops only those who ask for it, and a cancellation or a revived hold does not. So the write
//! subtracts, and keeps a floor.

use super::{Attempt, Outcome::*, Sale, lock_name};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))";
const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND remaining >= $2";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mut db = sale.connect().await?;

    db.begin("BEGIN").await?;
    db.lock(LOCK, &[&lock_name(event)]).await?;
    // A statement of its own: one that has waited for the lock sees the row as it was before.
    let [left] = db.read("SELECT remaining FROM events WHERE id = $1", &[&event]).await?;
    if left >= quantity {
        sale.other_work().await;
        if let Some(order) = db.sell(TAKE, &[&event, &quantity]).await? {
            db.commit().await?;
            return Ok(Sold(order));
        }
    }
    db.rollback().await?;
    Ok(SoldOut)
}
