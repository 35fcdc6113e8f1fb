//! The Redis counter of `redis-gate` can be wrong, and no ticket is lost or doubled by that.

use boxoffice::lock::RedisLink;
use futures_util::future::join_all;
use redis::cmd;
use serde_json::json;

use crate::support::*;

async fn sells_exactly(show: &Show, tickets: usize) {
    let buyers: Vec<String> = (0..tickets + 3).map(|number| format!("late-{number}")).collect();
    let replies =
        join_all(buyers.iter().enumerate().map(|(on, buyer)| show.buy(on, buyer, 1))).await;
    assert_eq!(tally(&replies), format!("{tickets} placed, 3 sold_out"));
    assert_eq!(show.counts().await.0, 0);
}

#[tokio::test]
async fn the_gate_loses_no_ticket() {
    // No job runs, so nothing but the sales themselves can put the counter right.
    let mut cluster = start(plan(2, &["--no-jobs"]).serving(&[named("redis-gate")])).await;
    let redis = RedisLink::new(&cluster.redis.as_ref().unwrap().url).unwrap();
    let show = Show::new(&cluster, "redis-gate", 5).await.with(json!({"max_per_buyer": 1})).await;
    let key = format!("boxoffice:gate:{}", show.id);
    let counter = async || redis.command::<Option<i64>>(cmd("GET").arg(&key)).await.unwrap();
    let first = show.buy_with_key(0, "key").await.order();
    assert_eq!(counter().await, Some(4));

    println!("a replay, a refusal and a failed write");
    assert_eq!(show.buy_with_key(1, "key").await.outcome(), "replayed");
    assert_eq!(show.buy(1, "ana", 1).await.outcome(), "buyer_limit");
    let mut db = connect(&cluster).await;
    execute(&mut db, "ALTER TABLE orders ADD CHECK (1 / (buyer <> 'unwritable')::int = 1)").await;
    assert_eq!(show.buy(0, "unwritable", 1).await.outcome(), "unavailable");
    assert_eq!(counter().await, Some(4));

    println!("a crash between the gate and the write");
    let mut row = HeldRow::lock(&cluster, &show).await;
    tokio::select! {
        reply = show.buy(1, "ben", 1) => panic!("{reply:?}"),
        () = row.until_blocking(1) => cluster.instances[1].restart().await.unwrap(),
    }
    row.release().await;
    assert_eq!(counter().await, Some(3));
    let show = show.with(json!({"max_per_buyer": null})).await;
    sells_exactly(&show, 4).await;

    println!("a cancellation, and more capacity");
    show.settle(0, first.id, "cancel").await.order();
    sells_exactly(&show, 1).await;
    let show = show.with(json!({"capacity": 10})).await;
    sells_exactly(&show, 5).await;

    println!("a flush, and less capacity than the counter believes");
    let show = show.with(json!({"capacity": 100})).await;
    redis.command::<()>(&cmd("FLUSHALL")).await.unwrap();
    assert_eq!(show.buy(0, "cy", 1).await.outcome(), "placed");
    assert_eq!(counter().await, Some(89));
    sells_exactly(&show.with(json!({"capacity": 15})).await, 4).await;
}
