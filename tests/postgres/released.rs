//! A database that release 0.1.0 made, and what that release answered about it.

use boxoffice::lab::cluster::Cluster;
use hyper::Method;
use serde_json::Value;
use tokio_postgres::Client;

use crate::{site::*, support::*};

const VERSIONS: &str = "SELECT array_agg(version ORDER BY version) FROM _sqlx_migrations";

async fn restored() -> (Cluster, Client) {
    let (cluster, mut db) = empty().await;
    execute(&mut db, include_str!("released/database.sql")).await;
    (cluster, db)
}

fn lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// An answer may have gained fields since, and a migration may advance an event's version.
fn still_says(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (_, Value::Object(then)) => then.iter().all(|(key, then)| match key.as_str() {
            "version" => now[key].as_i64() >= then.as_i64(),
            _ => still_says(&now[key], then),
        }),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| still_says(now, then))
        }
        _ => now == then,
    }
}

#[tokio::test]
async fn it_opens_whole_and_its_keys_replay() {
    let (cluster, db) = restored().await;
    let (_instance, api) = instance(&cluster.postgres.url, &["--lab", "--no-jobs"]).await;
    assert_eq!(value::<Vec<i64>>(&db, VERSIONS).await, [1], "only the old `lock` may still start");
    for saved in lines(include_str!("released/answers.jsonl")) {
        let now: Value = api.get(saved["get"].as_str().unwrap()).await.unwrap();
        assert!(still_says(&now, &saved["answer"]), "{saved:#}\nis now\n{now:#}");
    }
    for saved in lines(include_str!("released/keys.jsonl")) {
        let request = api.request(Method::POST, saved["path"].as_str().unwrap());
        let request = request.header("Idempotency-Key", saved["key"].as_str().unwrap());
        let reply =
            api.send(request.body(saved["body"].to_string().into()).unwrap()).await.unwrap();
        assert_eq!(reply.outcome(), "replayed", "{saved}");
        assert_eq!(saved["id"], reply.order().id.to_string());

        if saved["key"] == "open" {
            let show = Show { id: reply.order().event_id, apis: vec![api.clone()] };
            assert_eq!(show.settle(0, reply.order().id, "confirm").await.outcome(), "ok");
            let has_limit = api.event(show.id).await.unwrap().max_per_buyer.is_some();
            let refusal = if has_limit { "buyer_limit" } else { "placed" };
            assert_eq!(show.buy(0, "ben", 4).await.outcome(), refusal, "his hold of 3 counts");
            assert_eq!(show.counts().await.2, if has_limit { 7 } else { 11 });
        }
    }
}

#[tokio::test]
async fn each_of_its_orders_is_in_the_feed_once_and_new_changes_follow() {
    let (cluster, db) = restored().await;
    let (_instance, api) = instance(&cluster.postgres.url, &["--lab", "--no-jobs"]).await;
    let mut orders = 0;
    for id in value::<Vec<uuid::Uuid>>(&db, "SELECT array_agg(id) FROM events").await {
        let show = Show { id, apis: vec![api.clone()] };
        let earlier = show.feed_that_replays().await;
        assert_eq!(earlier.len(), api.orders(id).await.unwrap().len());
        orders += earlier.len() as i64;
        if let Some(live) = earlier.iter().find(|entry| entry.order.status.has_tickets()) {
            assert_eq!(show.settle(0, live.order.id, "cancel").await.outcome(), "ok");
            let feed = show.feed_that_replays().await;
            assert_eq!(
                (feed.len(), feed[earlier.len()].order.id),
                (earlier.len() + 1, live.order.id)
            );
        }
    }
    assert_eq!(orders, value::<i64>(&db, "SELECT count(*) FROM orders").await);
}

#[tokio::test]
async fn its_rows_leave_a_ledger_that_another_application_shares() {
    let (cluster, mut db) = restored().await;
    let url = &cluster.postgres.url;
    succeeds(url, "lock --backend postgres nightly -- true").await;
    assert_eq!(value::<Vec<i64>>(&db, VERSIONS).await, [1, 2, 3], "old instances can still start");

    execute(&mut db, "INSERT INTO _sqlx_migrations VALUES (4, 'theirs', now(), true, 'sum', 0)")
        .await;
    succeeds(url, "lock --backend postgres nightly -- true").await;
    assert_eq!(value::<Vec<i64>>(&db, VERSIONS).await, [4]);
    let ours = "SELECT array_agg(version ORDER BY version) FROM boxoffice_migrations";
    assert_eq!(value::<Vec<i64>>(&db, ours).await, [1, 2, 3]);
    does_everything(&instance(url, &[]).await.1).await;
}
