//! Finds the overdue holds, and has the engine put their tickets back on sale.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    domain::{Action, Answer, Command, Fault, Status},
    shop::Shop,
    store::orders,
};

/// Holds at a time: few enough that the sales in the same batches hardly notice.
const CHUNK: i64 = 1000;
const HALF_A_TICK: Duration = Duration::from_millis(500);
/// An event that takes longer is left for the next tick, so that it delays no other.
const PATIENCE: Duration = Duration::from_secs(1);

pub async fn run(shop: &Shop) -> Result<String, Fault> {
    let mut expired = expire_overdue(shop).await?;
    // Cron has no tick shorter than a second. A second pass halves a hold's longest wait.
    let next = orders::next_expiry(&mut shop.backends.store.control.get().await?).await?;
    if next.is_some_and(|wait| wait < HALF_A_TICK) {
        sleep(HALF_A_TICK).await;
        expired += expire_overdue(shop).await?;
    }
    Ok(format!("expired {expired} holds"))
}

async fn expire_overdue(shop: &Shop) -> Result<usize, Fault> {
    let (mut expired, mut slow_events) = (0, Vec::new());
    loop {
        let control = &shop.backends.store.control;
        let due = orders::overdue(&mut control.get().await?, &slow_events, CHUNK).await?;
        let deadline = Instant::now() + PATIENCE;
        let expire = |&(event_id, order_id)| {
            let command = Command::FollowUp { order_id, action: Action::Expire };
            timeout_at(deadline, shop.engine.submit(event_id, command, deadline))
        };
        for (reply, (event_id, _)) in join_all(due.iter().map(expire)).await.into_iter().zip(&due) {
            match reply {
                Ok(Ok(Answer::Done(order))) if order.status == Status::Expired => expired += 1,
                Ok(Ok(_)) => {}
                Err(_) | Ok(Err(Fault::Busy(_) | Fault::NoSuchEvent)) => {
                    slow_events.push(*event_id)
                }
                Ok(Err(fault)) => return Err(fault),
            }
        }
        slow_events.dedup();
        if due.len() < CHUNK as usize {
            return Ok(expired);
        }
    }
}
