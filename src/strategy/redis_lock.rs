//! A lock in Redis that all instances share. A watchdog renews it while its holder lives, and a
//! message wakes the waiters. A frozen holder or a failover can lose it, so Postgres fences the write.
//!
//! ```text
//! A: lock, claim 33, read 1 ... freezes, and the lease ends ... write where fence = 33: no row
//! B: ................................. lock, claim 34, read 1, write where fence = 34: done
//! ```
//!
//! The lock makes buyers take turns, and the fence keeps them safe. The token is claimed by the read:
//! were it only checked at the write, A's write could land between B's read and B's write.
//!
//! Choose it when the lock must cover more than one database, or be shared with Redisson.

use super::{Attempt, Outcome::*, Sale};
use crate::shop::{LEASE, LockKind};

const CLAIM: &str = "UPDATE events SET fence = fence + 1 WHERE id = $1 RETURNING remaining, fence";
const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND fence = $3";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    // In Lua: unless name EXISTS, HSET name owner 1 and PEXPIRE name 3000
    let lock = sale.lock(LockKind::Redis, LEASE).await?;

    let mut db = sale.connect().await?;
    let [left, token] = db.read(CLAIM, &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        outcome = db.sell(TAKE, &[&event, &quantity, &token]).await?.map_or(FencedOff, Sold);
    }

    sale.unlock(lock).await; // in Lua: if HEXISTS name owner, DEL name and PUBLISH
    Ok(outcome)
}
