//! The job that keeps the Redis counters of `redis-gate` events right.

use std::cell::Cell;

use boxoffice::{
    domain::Event,
    lab::{api::Api, cluster::Process},
    lock::RedisLink,
};
use futures_util::future::join_all;
use hyper::{Method, StatusCode};
use redis::cmd;
use serde_json::json;

use super::Office;
use crate::support::*;

const PREWARM: &str = "prewarm-stock";

async fn with_redis(url: &str) -> (Office, RedisLink) {
    let mut office = Office::new().await;
    office.addresses.redis_url = Some(url.into());
    office.start(&["a", "b"], &["--prewarm-stock-schedule", "* * * * * *"]).await;
    (office, RedisLink::new(url).unwrap())
}

async fn create(api: &Api, strategy: &str, capacity: i64) -> Event {
    api.post("/events", json!({"name": "Gig", "capacity": capacity, "strategy": strategy}))
        .await
        .unwrap()
}

fn key(event: &Event) -> String {
    format!("boxoffice:gate:{}", event.id)
}

async fn counter(redis: &RedisLink, event: &Event) -> Option<i64> {
    redis.command(cmd("GET").arg(key(event))).await.unwrap()
}

/// False if it is sold out.
async fn buy(api: &Api, event: &Event) -> bool {
    let path = format!("/events/{}/purchases", event.id);
    let reply = api.call(Method::POST, &path, Some(&json!({"buyer": "ann"}))).await.unwrap();
    assert!(matches!(reply.status, StatusCode::CREATED | StatusCode::CONFLICT), "{reply:?}");
    reply.status == StatusCode::CREATED
}

#[tokio::test]
async fn counters_are_loaded_and_come_back_after_a_redis_outage() {
    let mut server = Process::redis("").await.unwrap();
    let (office, redis) = with_redis(&server.url).await;
    let api = office.api(0);
    let (ungated, mut events) = (create(&api, "row-lock", 5).await, Vec::new());
    // More than the job reads at once.
    for capacity in 0..510 {
        events.push(create(&api, "redis-gate", capacity).await);
    }

    server.crash();
    let since = office.now().await;
    office.next_runs(super::JOB, 1).await;
    until("a failed run", async || {
        office.runs(PREWARM, since).await.iter().any(|run| run.succeeded == Some(false))
    })
    .await;

    server.restart().await.unwrap();
    let runs = office.next_runs(PREWARM, 1).await;
    assert!(runs.iter().any(|run| run.result.as_deref() == Some("loaded 510 counters")));
    for event in &events {
        assert_eq!(counter(&redis, event).await, Some(event.capacity));
    }
    assert_eq!(counter(&redis, &ungated).await, None);
}

#[tokio::test]
async fn a_wrong_counter_is_put_right_during_a_sale_which_stays_exact() {
    let cluster = servers().await;
    let (office, redis) = with_redis(&cluster.redis.as_ref().unwrap().url).await;
    let apis = [office.api(0), office.api(1), office.api(0), office.api(1)];
    let event = create(&apis[0], "redis-gate", 1_000_000).await;
    let (sold, selling) = (Cell::new(0), Cell::new(true));
    let crowd = || {
        join_all(apis.iter().map(async |api| {
            while selling.get() && buy(api, &event).await {
                sold.set(sold.get() + 1);
            }
        }))
    };

    // A sale corrects a counter that is too low by itself, but not one that is too high.
    let drift = async {
        for _ in 0..2 {
            redis.command::<()>(cmd("SET").arg(key(&event)).arg(9_000_000)).await.unwrap();
            until("a correction", async || counter(&redis, &event).await <= Some(1_000_000)).await;
        }
        selling.set(false);
    };
    tokio::join!(crowd(), drift);
    assert!(sold.get() > 0);
    until("the true count", async || counter(&redis, &event).await == Some(1_000_000 - sold.get()))
        .await;

    let (path, capacity) = (format!("/events/{}", event.id), sold.get() + 50);
    let change = json!({"capacity": capacity});
    apis[0].call(Method::PATCH, &path, Some(&change)).await.unwrap().json::<Event>().unwrap();
    selling.set(true);
    soon("the sell-out", crowd()).await;
    assert_eq!(sold.get(), capacity);
    assert_eq!(apis[0].orders(event.id).await.unwrap().len() as i64, capacity);
    until("an empty counter", async || counter(&redis, &event).await == Some(0)).await;
}
