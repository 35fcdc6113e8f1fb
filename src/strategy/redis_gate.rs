//! A counter in Redis lets only as many buyers through to the row lock as there are tickets.
//!
//! ```text
//! A: counter 1 -> 0, row lock, read 1, write 0, commit
//! B: counter is 0 ..................................... read 0 with no lock: sold out
//! ```
//!
//! Such a counter drifts: after a crash, a flush or a cancellation it is wrong. So it is only
//! ever a hint. A buyer whom it turns away is refused only if Postgres agrees, and whoever learns
//! the true count puts the counter right.
//!
//! Choose it when far more buyers come than there are tickets.

use redis::cmd;
use uuid::Uuid;

use super::{Attempt, Outcome::*, Point, Sale, row_lock};
use crate::lock::Lua;

/// Changes nothing if the counter is missing, or would go below zero.
static ADD: Lua = Lua::new(
    "add",
    "local left = tonumber(redis.call('get', KEYS[1]))
     if not left or left + ARGV[1] < 0 then return 0 end
     redis.call('incrby', KEYS[1], ARGV[1])
     return 1",
);

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let (redis, gate, log) = (sale.shop.backends.redis()?, key(event), sale.transcript());

    if redis.eval(&ADD.on(&gate, -quantity), log).await? {
        sale.pause(Point::Checked, "the gate let me through").await;
    } else {
        sale.pause(Point::Checked, "the counter is too low or missing, so I ask Postgres").await;
        let read = "SELECT remaining FROM events WHERE id = $1";
        let [left] = sale.connect().await?.read(read, &[&event]).await?;
        if left < quantity {
            return Ok(SoldOut);
        }
        redis.send::<()>(&set(event, left - quantity), log).await?;
    }

    let attempt = row_lock::sell(sale).await;
    // If one of these fails the counter is wrong for a while, which is allowed.
    match attempt {
        Ok(Sold(_)) => {}
        Ok(_) => drop(redis.send::<()>(cmd("DEL").arg(&gate), log).await),
        Err(_) => drop(redis.eval::<bool>(&ADD.on(&gate, quantity), log).await),
    }
    attempt
}

/// The counter is forgotten an hour after it was last set.
pub fn set(event: Uuid, left: i64) -> redis::Cmd {
    cmd("SET").arg(key(event)).arg(left).arg("EX").arg(3600).clone()
}

fn key(event: Uuid) -> String {
    format!("boxoffice:gate:{event}")
}
