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

use std::sync::LazyLock;

use redis::{Script, cmd};
use uuid::Uuid;

use super::{Outcome, Sale, row_lock};
use crate::{
    domain::{Answer, Refusal},
    fault::Fault,
    lock::RedisLink,
    pause::{Point, Step},
};

pub async fn sell(sale: &Sale) -> Outcome {
    let gate = Gate::new(sale.shop.backends.redis()?, sale.event_id());
    let quantity = sale.request.quantity;

    let admitted = gate.add(-quantity).await?;
    let belief =
        if admitted { "the gate let me through" } else { "the gate is shut, so I ask Postgres" };
    sale.pause(|| Step::new(Point::Checked, "EVAL: if the counter is high enough, DECRBY", belief))
        .await;
    if !admitted {
        let decision = sale.decide(sale.connect().await?.read(sale).await?);
        if !decision.sells() {
            return Ok(decision.answer());
        }
        gate.set(decision.remaining).await?;
    }

    let outcome = row_lock::sell(sale).await;
    // If these fail the counter is wrong for a while, which is allowed.
    match outcome {
        Ok(Answer::Placed(_)) => {}
        Ok(Answer::Refused(Refusal::SoldOut { remaining })) => drop(gate.set(remaining).await),
        _ => drop(gate.add(quantity).await),
    }
    outcome
}

/// An event's counter. It is forgotten an hour after it was last set.
pub struct Gate<'a> {
    redis: &'a RedisLink,
    key: String,
}

static ADD: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local left = tonumber(redis.call('get', KEYS[1]))
         if not left or left + ARGV[1] < 0 then return 0 end
         redis.call('incrby', KEYS[1], ARGV[1])
         return 1",
    )
});

impl<'a> Gate<'a> {
    pub fn new(redis: &'a RedisLink, event_id: Uuid) -> Self {
        Self { redis, key: format!("boxoffice:gate:{event_id}") }
    }

    /// False, with nothing changed, if the counter is missing or would go below zero.
    async fn add(&self, tickets: i64) -> Result<bool, Fault> {
        Ok(self.redis.script(ADD.key(&self.key).arg(tickets)).await?)
    }

    pub async fn set(&self, remaining: i64) -> Result<(), Fault> {
        Ok(self.redis.command(cmd("SET").arg(&self.key).arg(remaining).arg("EX").arg(3600)).await?)
    }
}
