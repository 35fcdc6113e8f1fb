//! Write the naive code, and let Postgres abort any transaction whose read has gone stale.
//!
//! ```text
//! A: begin, read 1 ............... write 0, commit
//! B: .............. begin, read 1 ................ write: could not serialize; begin, read 0
//! ```
//!
//! Choose it when the rules span many rows and it is hard to say what to lock. Every statement,
//! COMMIT too, can fail with a conflict, so the retry goes around the whole transaction.

use super::{Attempt, Connection, Outcome::*, Sale};
use crate::domain::Fault;

pub async fn sell(sale: &Sale) -> Attempt {
    let mut db = sale.connect().await?;
    loop {
        match transaction(sale, &mut db).await {
            Err(Fault::Conflict(_)) => sale.count_retry()?, // SQLSTATE 40001
            attempt => return attempt,
        }
    }
}

async fn transaction(sale: &Sale, db: &mut Connection<'_>) -> Attempt {
    let (event, quantity) = sale.wants();
    db.begin("BEGIN ISOLATION LEVEL SERIALIZABLE").await?;
    let [left] = db.read("SELECT remaining FROM events WHERE id = $1", &[&event]).await?;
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
