//! Buyers who arrive during one commit share the next: one read, one lock and one disk flush for
//! all of them. They are decided one after the other in memory, and answered after the commit.
//!
//! ```text
//! A: arrives .. |                                          | sold
//!               | read 1, decide A then B, write 0, commit |
//! B: .. arrives |                                          | sold out
//! ```
//!
//! A batch first tries without a lock, as `optimistic` does, which takes two round trips. If
//! another instance gets in between, the event's batches lock its row first for a while, as
//! `row-lock` does. The queues, and that lock, are in `lanes.rs`.
//!
//! Choose it to sell. The flush that limits every other strategy is paid once per batch.

use super::{ALWAYS, Outcome, Sale, Session, batching};
use crate::{
    domain::{Answer, Decision, Request},
    fault::Fault,
    lanes::Replies,
    store::sale::{Statement, write_where},
};

/// Skips a row that is locked, so that one event never makes a batch's other events wait.
const IF_UNCHANGED_AND_FREE: Statement = write_where!(
    "events.version = seen.version
     AND EXISTS (SELECT FROM events free WHERE id = seen.id FOR NO KEY UPDATE SKIP LOCKED)"
);

pub async fn sell(sale: &Sale) -> Outcome {
    batching::join_next_batch(sale).await
}

/// Sells to a whole batch. Each group holds one event's requests.
pub(super) async fn sell_together(
    db: &mut Session<'_>,
    groups: &[&[&Request]],
) -> Result<Replies<Answer>, Fault> {
    let rows_are_locked = db.db.in_transaction();
    let decisions = batching::decide_each(db.read_all(groups).await?, groups);
    let sales: Vec<&Decision> =
        decisions.iter().flatten().filter(|decision| decision.sells()).collect();

    let statement = if rows_are_locked { &ALWAYS } else { &IF_UNCHANGED_AND_FREE };
    let written = db.write_all(statement, &sales).await?;
    if rows_are_locked {
        db.commit().await?;
    }
    Ok(batching::replies(decisions, groups, written))
}
