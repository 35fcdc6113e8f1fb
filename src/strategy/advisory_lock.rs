//! Lock a number in Postgres's own lock manager, until the transaction ends.
//!
//! ```text
//! A: lock 4711, read 1, write 0, commit
//! B: lock 4711 ....... waits ........... read 0: sold out
//! ```
//!
//! Choose it when there is no one row to lock. It needs no lease and cannot be released too
//! early. But it only stops those who ask for it, and a cancellation does not, so the write still
//! checks the version.

use super::{Outcome, Sale};
use crate::store::sale::{Statement, write_where};

const LOCK: &str = "SELECT pg_advisory_xact_lock(hashtextextended('boxoffice:event:' || $1, 0))";
const IF_UNCHANGED: Statement = write_where!("events.version = seen.version");

pub async fn sell(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    loop {
        db.begin("BEGIN").await?;
        db.lock(sale, LOCK).await?;
        let decision = sale.decide(db.read(sale).await?);
        let written = db.write(&IF_UNCHANGED, &decision).await?;
        db.commit().await?;
        if written {
            return Ok(decision.answer());
        }
        sale.back_off().await?;
    }
}
