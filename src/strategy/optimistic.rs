//! Take no lock. Write only if the row's version is still the one that was read, and otherwise
//! start again.
//!
//! ```text
//! A: read 1 (v7) ............. write 0 where v7: done, now v8
//! B: ............ read 1 (v7) ............................... write where v7: no row; read 0
//! ```
//!
//! Choose it when buyers seldom collide. On one hot event most of the work is thrown away.

use super::{Attempt, Outcome::*, Sale};

const READ: &str = "SELECT remaining, version FROM events WHERE id = $1";
const WRITE: &str =
    "UPDATE events SET remaining = $2, version = version + 1 WHERE id = $1 AND version = $3";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mut db = sale.connect().await?;
    loop {
        let [left, version] = db.read(READ, &[&event]).await?;
        if left < quantity {
            return Ok(SoldOut);
        }
        sale.other_work().await;
        if let Some(order) = db.sell(WRITE, &[&event, &(left - quantity), &version]).await? {
            return Ok(Sold(order));
        }
        sale.count_retry()?; // no row means that someone was faster, and not that it is sold out
    }
}
