//! A lock in Redis that all instances share. A watchdog renews it while its holder lives, a
//! message wakes the waiters when it is released, and Postgres fences the write.
//!
//! ```text
//! A: lock, read 1, write 0, unlock and publish
//! B: lock: taken, subscribe ...... waits ...... lock, read 0: sold out
//! ```
//!
//! Choose it when the lock must cover more than one database, or be shared with Redisson. The
//! lock can be lost to a frozen holder or a failover, so never use it without the fence.

use super::{Outcome, Sale, fenced};
use crate::backends::LockKind;

pub async fn sell(sale: &Sale) -> Outcome {
    fenced::sell(sale, LockKind::Redis).await
}
