//! Buyers who arrive during one commit share the next. They are decided one after the other in
//! memory, on the books that the instance expects, and one call to Postgres checks and writes them all:
//!
//! ```sql
//! SELECT ... FROM events WHERE id = $event FOR NO KEY UPDATE;  -- are $total tickets still left?
//! INSERT INTO orders SELECT ... FROM $orders;                  -- all whose expectations hold
//! UPDATE events SET remaining = remaining - $taken WHERE id = $event;
//! ```
//!
//! ```text
//! A: arrives .. |                                             | sold
//!               | expect 1 left: sell to A, and ask about B;  |
//! B: .. arrives | one call: lock, check, write, commit, reply | sold out
//! ```
//!
//! Those statements run inside Postgres, so no lock waits for the network. Whoever was not written is
//! decided again, on the true books that the call returns.
//!
//! Choose it to sell. The disk flush that limits every other strategy is paid once per batch.

use super::{Attempt, Outcome::*, Sale};

pub async fn sell(sale: &Sale) -> Attempt {
    sale.other_work().await; // first, as there is no gap to do it in
    sale.join_next_batch().await.map(Answered) // see engine/round.rs
}
