//! A queue in ZooKeeper. Each buyer adds a numbered node, and the lowest number holds the lock.
//!
//! ```text
//! A: node 7 is the lowest, read 1, write 0, delete 7
//! B: node 8, watch 7 ............ waits ............ 8 is the lowest, read 0: sold out
//! ```
//!
//! Choose it when waiters must be served in order and the lock must survive a failover. A frozen
//! holder's session expires without its knowing, so it still needs the fence.

use super::{Attempt, Outcome::*, Sale};
use crate::shop::{LEASE, LockKind};

const CLAIM: &str = "UPDATE events SET fence = fence + 1 WHERE id = $1 RETURNING remaining, fence";
const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND fence = $3";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    // Create an ephemeral sequential node, and watch the one before it until none is
    let lock = sale.lock(LockKind::Zookeeper, LEASE).await?;

    let mut db = sale.connect().await?;
    let [left, token] = db.read(CLAIM, &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        outcome = db.sell(TAKE, &[&event, &quantity, &token]).await?.map_or(FencedOff, Sold);
    }

    sale.unlock(lock).await; // delete the node
    Ok(outcome)
}
