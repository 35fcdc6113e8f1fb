//! No guard at all: read the count, check it, write the new count. **This oversells.**
//!
//! ```text
//! A: read 1 ........ write 0, order
//! B: ....... read 1 ............... write 0, order      two orders for one ticket
//! ```
//!
//! The counter ends at 0 and looks right. Only counting the orders shows the lost update.
//! Choose it to see the race, and for nothing else.

use super::{Attempt, Outcome::*, Sale};

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mut db = sale.connect().await?;

    let [left] = db.read("SELECT remaining FROM events WHERE id = $1", &[&event]).await?;
    if left < quantity {
        return Ok(SoldOut);
    }
    sale.other_work().await;
    // The lost update: this overwrites every sale that was made since the read.
    let write = "UPDATE events SET remaining = $2 WHERE id = $1";
    Ok(db.sell(write, &[&event, &(left - quantity)]).await?.map_or(SoldOut, Sold))
}
