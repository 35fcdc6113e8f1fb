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

use super::{ALWAYS, Outcome, Sale};

pub async fn sell(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    db.begin("BEGIN").await?;
    // FOR UPDATE in its lighter form, which is the lock that an UPDATE itself takes.
    db.lock(sale, "SELECT FROM events WHERE id = $1 FOR NO KEY UPDATE").await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?;
    db.commit().await?;
    Ok(decision.answer())
}
