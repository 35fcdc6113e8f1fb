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

use super::{Attempt, Outcome::*, Sale};
use crate::engine::PerEvent;

static MUTEXES: LazyLock<PerEvent<Mutex<()>>> = LazyLock::new(|| PerEvent::new(Mutex::default));

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mutex = MUTEXES.get(event);
    let lock = sale.lock_mutex(&mutex).await?;

    let mut db = sale.connect().await?;
    let [left] = db.read("SELECT remaining FROM events WHERE id = $1", &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        let write = "UPDATE events SET remaining = $2 WHERE id = $1";
        outcome = db.sell(write, &[&event, &(left - quantity)]).await?.map_or(SoldOut, Sold);
    }

    sale.unlock_mutex(lock).await;
    Ok(outcome)
}
