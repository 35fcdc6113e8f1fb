//! A lock that is a row in a table: its owner, its hold count and when it expires.
//!
//! ```text
//! A: insert the lock's row, read 1, write 0, delete the row
//! B: insert: taken ........... polls ...................... insert, read 0: sold out
//! ```
//!
//! Choose it for long work that must not keep a transaction open, when Postgres is all you have.
//! For a sale it is the slow way to use Postgres: four commits in place of one, counting the
//! fence's. A frozen holder's row expires without its knowing, so it needs that fence.

use super::{Outcome, Sale, fenced};
use crate::backends::LockKind;

pub async fn sell(sale: &Sale) -> Outcome {
    fenced::sell(sale, LockKind::Postgres).await
}
