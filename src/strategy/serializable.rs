//! Write the naive code, and let Postgres abort any transaction whose read has gone stale.
//!
//! ```text
//! A: begin, read 1 ............... write 0, commit
//! B: .............. begin, read 1 ................ write: could not serialize; begin, read 0
//! ```
//!
//! Choose it when the rules span many rows and it is hard to say what to lock. Every statement,
//! COMMIT too, can fail with a conflict; `Sale::run` then backs off and calls this again.

use super::{ALWAYS, Outcome, Sale};

pub async fn sell(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    db.begin("BEGIN ISOLATION LEVEL SERIALIZABLE").await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?;
    db.commit().await?;
    Ok(decision.answer())
}
