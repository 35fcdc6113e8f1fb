//! The lock from the tutorials: `SET name owner NX PX lease`, and a release that checks the owner.
//! **This oversells if a holder stalls for longer than its lease.**
//!
//! ```text
//! A: lock, read 1 ... stalls, and the lease ends ............... write 0, order
//! B: ............................. lock, read 1, write 0, order
//! ```
//!
//! Nothing tells Postgres that A's lock is gone. A cancellation, which does not take this lock, can
//! be overwritten too. Choose it where a rare second holder only wastes work, such as refilling a
//! cache.

use super::{ALWAYS, Outcome, Sale};
use crate::{
    backends::{LOCK_TIMEOUT, LockKind},
    lock::Lease,
};

pub async fn sell(sale: &Sale) -> Outcome {
    let guard = sale.lock(LockKind::RedisSetnx, Lease::Fixed(LOCK_TIMEOUT)).await?;
    let mut db = sale.connect().await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?;
    sale.unlock(guard).await;
    Ok(decision.answer())
}
