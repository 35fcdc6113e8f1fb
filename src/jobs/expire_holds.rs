//! Finds the overdue holds, and has the engine put their tickets back on sale.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, timeout_at};
use uuid::Uuid;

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
    let mut sweep = Sweep::default();
    // Cron has no tick shorter than a second. A second pass halves a hold's longest wait.
    if sweep.expire_overdue(shop).await? {
        sleep(HALF_A_TICK).await;
        sweep.expire_overdue(shop).await?;
    }
    let result = format!("expired {} holds", sweep.expired);
    match sweep.failure {
        None => Ok(result),
        Some(cause) => {
            Err(Fault::Unavailable(format!("{result}, and may have missed some: {cause}")))
        }
    }
}

#[derive(Default)]
struct Sweep {
    expired: usize,
    /// Events that are left for the next tick.
    left_out: Vec<Uuid>,
    failure: Option<String>,
}

impl Sweep {
    /// Says whether more holds run out within half a tick.
    async fn expire_overdue(&mut self, shop: &Shop) -> Result<bool, Fault> {
        loop {
            let mut db = shop.backends.store.control.get().await?;
            let due = orders::due(&mut db, HALF_A_TICK, &self.left_out, CHUNK).await?;
            drop(db);
            self.failure = due.failure.or(self.failure.take());
            self.expire(shop, &due.overdue).await;
            if due.overdue.len() < CHUNK as usize {
                return Ok(due.more_soon);
            }
        }
    }

    async fn expire(&mut self, shop: &Shop, holds: &[(Uuid, Uuid)]) {
        let deadline = Instant::now() + PATIENCE;
        let expire = |&(event_id, order_id)| {
            let command = Command::FollowUp { order_id, action: Action::Expire };
            timeout_at(deadline, shop.engine.submit(event_id, command, deadline))
        };
        let replies = join_all(holds.iter().map(expire)).await;
        for (reply, (event_id, _)) in replies.into_iter().zip(holds) {
            match reply {
                Ok(Ok(Answer::Done(order))) if order.status == Status::Expired => self.expired += 1,
                Ok(Ok(_)) => {}
                Err(_) | Ok(Err(Fault::Busy(_) | Fault::NoSuchEvent)) => {
                    self.left_out.push(*event_id)
                }
                Ok(Err(fault)) => {
                    self.left_out.push(*event_id);
                    self.failure = Some(fault.to_string());
                }
            }
        }
        self.left_out.sort();
        self.left_out.dedup();
    }
}
