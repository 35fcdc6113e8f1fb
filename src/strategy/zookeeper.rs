//! A queue in ZooKeeper. Each buyer adds a numbered node, and the lowest number holds the lock.
//!
//! ```text
//! A: node 7 is the lowest, read 1, write 0, delete 7
//! B: node 8, watch 7 ............ waits ............ 8 is the lowest, read 0: sold out
//! ```
//!
//! Choose it when waiters must be served in order and the lock must survive a failover. A frozen
//! holder's session expires without its knowing, so it still needs the fence.

use super::{Outcome, Sale, fenced};
use crate::backends::LockKind;

pub async fn sell(sale: &Sale) -> Outcome {
    fenced::sell(sale, LockKind::Zookeeper).await
}
