//! Copies the stock of `redis-gate` events into their Redis counters.
//!
//! During a sale the copy can be off by the sales in flight. That is safe, because the counter
//! neither sells nor refuses anything by itself.

use futures_util::future::try_join_all;
use uuid::Uuid;

use crate::{domain::Fault, shop::Shop, store::events, strategy::redis_gate};

const PAGE: i64 = 500;

pub async fn run(Shop { backends, .. }: &Shop) -> Result<String, Fault> {
    let Ok(redis) = backends.redis() else {
        return Ok("nothing to do: REDIS_URL is not set".into());
    };
    if backends.store.reads.is_on_citus() {
        return Ok("nothing to do: `redis-gate` does not run on Citus".into());
    }
    let (mut after, mut loaded) = (Uuid::nil(), 0);
    loop {
        let page = events::gated_page(&mut backends.store.reads.get().await?, after, PAGE).await?;
        let Some(last) = page.last() else {
            return Ok(format!("loaded {loaded} counters"));
        };
        try_join_all(page.iter().map(|event| async {
            redis.command::<()>(&redis_gate::set(event.id, event.remaining)).await
        }))
        .await?;
        (after, loaded) = (last.id, loaded + page.len());
    }
}
