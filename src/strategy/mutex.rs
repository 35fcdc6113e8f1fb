//! A mutex for each event, in this process's memory. **This oversells on two instances.**
//!
//! ```text
//! A, instance 1: lock, read 1 .............. write 0, unlock
//! B, instance 2: ............. lock, read 1 ................ write 0, unlock
//! ```
//!
//! Both got "the" lock, because each process has its own. It passes every test on one instance,
//! and fails on the day that a second one starts. It only orders buyers: a cancellation or a
//! change of capacity does not take it, and can be overwritten even on one instance.

use std::sync::LazyLock;

use tokio::sync::Mutex;

use super::{ALWAYS, Outcome, Sale};
use crate::per_event::PerEvent;

static MUTEXES: LazyLock<PerEvent<Mutex<()>>> = LazyLock::new(|| PerEvent::new(Mutex::default));

pub async fn sell(sale: &Sale) -> Outcome {
    let mutex = MUTEXES.get(sale.event_id());
    let guard = sale.lock_mutex(&mutex).await?;
    let mut db = sale.connect().await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?;
    sale.unlock_mutex(guard).await;
    Ok(decision.answer())
}
