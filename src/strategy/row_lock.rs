//! Lock the event's row before reading it. Postgres holds the lock until the commit.
//!
//! ```text
//! A: lock, read 1, write 0, commit
//! B: lock ....... waits ........... read 0: sold out
//! ```
//!
//! Choose it as the plain, correct answer when the stock is in one database. The lock and the
//! data cannot disagree, and a holder that dies is rolled back. Each sale holds the row for
//! several round trips and a disk flush, which is what limits a hot event.

use super::{Attempt, Outcome::*, Sale};

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mut db = sale.connect().await?;

    db.begin("BEGIN").await?;
    let read = "SELECT remaining FROM events WHERE id = $1 FOR UPDATE";
    let [left] = db.read(read, &[&event]).await?;
    if left < quantity {
        db.rollback().await?;
        return Ok(SoldOut);
    }
    sale.other_work().await;
    let write = "UPDATE events SET remaining = $2 WHERE id = $1";
    let order = db.sell(write, &[&event, &(left - quantity)]).await?;
    db.commit().await?;
    Ok(order.map_or(SoldOut, Sold))
}
