//! Take no lock. Write only if the row's version is still the one that was read, and otherwise
//! start again.
//!
//! ```text
//! A: read 1 (v7) ............. write 0 where v7: done, now v8
//! B: ............ read 1 (v7) ............................... write where v7: no row; read 0
//! ```
//!
//! Choose it when buyers seldom collide. On one hot event most of the work is thrown away.

use super::{Outcome, Sale};
use crate::store::sale::{Statement, write_where};

const IF_UNCHANGED: Statement = write_where!("events.version = seen.version");

pub async fn sell(sale: &Sale) -> Outcome {
    // One connection throughout: queueing for another after the read would lose every race.
    let mut db = sale.connect().await?;
    loop {
        let decision = sale.decide(db.read(sale).await?);
        if db.write(&IF_UNCHANGED, &decision).await? {
            return Ok(decision.answer());
        }
        sale.back_off().await?;
    }
}
