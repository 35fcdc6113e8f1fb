//! `boxoffice migrate --citus`

use std::time::Duration;

use boxoffice::{
    domain::Event,
    lab::{api::Api, cluster::Process},
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{site::*, support::*};

async fn until_only_batch_is_offered(api: &Api) {
    eventually("the instance has noticed", async || {
        api.call(Method::GET, "/readyz", None).await.unwrap();
        let offers = api.get::<Vec<Value>>("/strategies").await.unwrap();
        offers.iter().filter(|it| it["available"] == true).count() == 1
    })
    .await;
}

#[tokio::test]
async fn a_released_database_is_distributed_whole_under_a_running_instance() {
    let (coordinator, workers) = Process::citus().await.unwrap();
    let mut db = connect_to(&coordinator).await;
    execute(&mut db, include_str!("../postgres/released/database.sql")).await;
    let db = connect_to(&coordinator).await;
    let (_instance, api) = instance(&coordinator.url, &["--lab", "--no-jobs"]).await;
    let everything = async || {
        let mut found = Vec::new();
        for event in api.all::<Value>("/events").await.unwrap() {
            let path = format!("/events/{}", event["id"].as_str().unwrap());
            for rest in ["", "/orders", "/changes", "/audit"] {
                found.push(api.get::<Value>(&format!("{path}{rest}")).await.unwrap());
            }
        }
        found
    };
    let before = everything().await;
    let others: i64 = value(&db, "SELECT count(*) FROM events WHERE strategy <> 'batch'").await;
    assert!(others > 0);

    for _ in 0..2 {
        let output = boxoffice(&coordinator.url, "migrate --citus --json").await;
        assert!(output.status.success(), "{output:?}");
        let said: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((&said["workers"], &said["events_to_switch"]), (&json!(2), &json!(others)));
    }
    assert_eq!(value::<i64>(&db, "SELECT pg_relation_size('orders')").await, 0);
    until_only_batch_is_offered(&api).await;
    assert_eq!(everything().await, before);

    for saved in include_str!("../postgres/released/keys.jsonl").lines() {
        let saved: Value = serde_json::from_str(saved).unwrap();
        let request = api.request(Method::POST, saved["path"].as_str().unwrap());
        let request = request.header("Idempotency-Key", saved["key"].as_str().unwrap());
        let reply = api.send(request.body(saved["body"].to_string().into()).unwrap()).await;
        assert_eq!(reply.unwrap().outcome(), "replayed", "{saved}");
    }

    let ask = "SELECT id FROM events WHERE strategy = 'row-lock' AND remaining > 0 LIMIT 1";
    let show = Show { id: value(&db, ask).await, apis: vec![api.clone()] };
    let refused = show.buy(0, "newcomer", 1).await;
    assert!(refused.outcome() == "strategy_unavailable" && refused.detail().contains("Citus"));
    let show = show.with(json!({"strategy": "batch"})).await;
    assert_eq!(show.buy(0, "newcomer", 1).await.outcome(), "placed");

    let output = boxoffice(&workers[0].url, "migrate --citus").await;
    assert!(String::from_utf8_lossy(&output.stderr).contains("must name the coordinator"));
}

#[tokio::test]
async fn a_role_with_only_row_rights_sells_in_a_schema_of_its_own() {
    let (coordinator, workers) = Process::citus().await.unwrap();
    let mut db = connect_to(&coordinator).await;
    let roles = "
        CREATE ROLE owner LOGIN PASSWORD 'secret'; CREATE ROLE seller LOGIN PASSWORD 'secret';
        CREATE SCHEMA shop AUTHORIZATION owner;
        ALTER ROLE owner SET search_path = shop; ALTER ROLE seller SET search_path = shop;
        GRANT USAGE ON SCHEMA shop TO seller;
        ALTER DEFAULT PRIVILEGES FOR ROLE owner IN SCHEMA shop
            GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO seller";
    for statement in roles.split(';') {
        execute(&mut db, statement).await;
    }
    for node in workers.iter().chain([&coordinator]) {
        let log_in = "INSERT INTO pg_dist_authinfo
                      VALUES (0, 'owner', 'password=secret'), (0, 'seller', 'password=secret')";
        execute(&mut connect_to(node).await, log_in).await;
    }
    let url = |role| format!("postgres://{role}:secret@127.0.0.1:{}/postgres", coordinator.port());
    succeeds(&url("owner"), "migrate --citus").await;
    does_everything(&instance(&url("seller"), &[]).await.1).await;
}

#[tokio::test]
async fn distributing_in_mid_sale_crashes_nothing_and_loses_nothing() {
    let (coordinator, workers) = Process::citus().await.unwrap();
    let (_instance, api) = instance(&coordinator.url, &[]).await;
    let mut shows = Vec::new();
    for strategy in ["batch", "batch", "batch", "atomic", "row-lock", "optimistic"] {
        let new = json!({"name": "Concert", "capacity": 100_000, "strategy": strategy});
        let id = api.post::<Event>("/events", new).await.unwrap().id;
        shows.push(Show { id, apis: vec![api.clone()] });
    }
    let done = CancellationToken::new();
    let keep_buying = async |show: &Show| {
        let mut sold = 0;
        while !done.is_cancelled() {
            sold += i64::from(show.buy_patiently(0, &sold.to_string()).await.status == 201);
            sleep(Duration::from_millis(5)).await;
        }
        sold
    };
    let distribute = async {
        succeeds(&coordinator.url, "migrate --citus").await;
        until_only_batch_is_offered(&api).await;
        done.cancel();
    };
    let (sold, ()) = tokio::join!(join_all(shows.iter().map(keep_buying)), distribute);
    for node in workers.iter().chain([&coordinator]) {
        assert!(!node.log().contains("terminated by signal"), "{}", node.log());
    }
    for (show, sold) in shows.iter().zip(sold) {
        assert_eq!(show.counts().await.2, sold);
    }
}
