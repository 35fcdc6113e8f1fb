//! The Redis lock on five independent servers. Whoever gets three of them holds it.
//!
//! ```text
//! A: gets servers 1 2 3, read 1, write 0, unlock all
//! B: gets servers 4 5: no majority, gives them back ... gets all five, read 0: sold out
//! ```
//!
//! Choose it when a Redis lock has to outlive the loss of a server. Servers that restart empty
//! can grant a second majority, so it still needs the fence.

use super::{Outcome, Sale, fenced};
use crate::backends::LockKind;

pub async fn sell(sale: &Sale) -> Outcome {
    fenced::sell(sale, LockKind::Redlock).await
}
