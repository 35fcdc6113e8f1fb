//! No guard at all: read the count, check it, write the new count. **This oversells.**
//!
//! ```text
//! A: read 1 ........ write 0, order
//! B: ....... read 1 ............... write 0, order      two orders for one ticket
//! ```
//!
//! The counter ends at 0 and looks right. Only counting the orders shows the lost update.
//! Choose it to see the race, and for nothing else.

use super::{ALWAYS, Outcome, Sale};

pub async fn sell(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?; // whatever the row says by now
    Ok(decision.answer())
}
