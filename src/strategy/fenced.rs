//! A sale under any distributed lock, with a fence against a holder that has lost it.
//!
//! ```text
//! A: lock, claim 33, read 1 ... freezes, and the lease ends ... write where fence = 33: no row
//! B: ................................. lock, claim 34, read 1, write where fence = 34: done
//! ```
//!
//! The token is claimed by the read. Were it only checked at the write, A's write could land
//! between B's read and B's write, and both would be accepted. Postgres issues the tokens,
//! because Redis repeats its own after a failover and Redlock has none.
//!
//! The lock buys efficiency: buyers take turns instead of colliding. The fence buys safety.

use super::{Outcome, Sale};
use crate::{
    backends::{LEASE, LockKind},
    store::sale::{Statement, write_where},
};

/// The version too, because a cancellation or another strategy does not move the fence.
const IF_STILL_MINE: Statement =
    write_where!("events.fence = seen.fence AND events.version = seen.version");

pub async fn sell(sale: &Sale, lock: LockKind) -> Outcome {
    loop {
        let guard = sale.lock(lock, LEASE).await?;
        let mut db = sale.connect().await?;
        let decision = sale.decide(db.claim_and_read(sale).await?);
        let written = db.write(&IF_STILL_MINE, &decision).await?;
        if !written && db.current_fence(sale).await? != decision.seen.fence {
            sale.count_fence_refusal();
        }
        sale.unlock(guard).await; // after the commit, or the next holder reads the old count

        if written {
            return Ok(decision.answer());
        }
        sale.back_off().await?;
    }
}
