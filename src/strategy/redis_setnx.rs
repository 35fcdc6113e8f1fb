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

use super::{Attempt, Outcome::*, Sale};
use crate::{
    lock::Lease,
    shop::{LOCK_TIMEOUT, LockKind},
};

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    // SET name owner NX PX 3000
    let lock = sale.lock(LockKind::RedisSetnx, Lease::Fixed(LOCK_TIMEOUT)).await?;

    let mut db = sale.connect().await?;
    let [left] = db.read("SELECT remaining FROM events WHERE id = $1", &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        let write = "UPDATE events SET remaining = $2 WHERE id = $1";
        outcome = db.sell(write, &[&event, &(left - quantity)]).await?.map_or(SoldOut, Sold);
    }

    sale.unlock(lock).await; // in Lua: if GET name is still owner, DEL name
    Ok(outcome)
}
