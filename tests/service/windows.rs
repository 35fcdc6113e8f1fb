//! Sale windows, which the database's clock decides.

use boxoffice::domain::Status;
use chrono::TimeDelta;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn no_order_is_older_than_the_opening_and_no_refusal_is_younger() {
    let cluster = shared().await;
    let db = connect(&cluster).await;
    let show = Show::new(&cluster, "batch", 100).await;
    let show = show.with(json!({"opens_at": "2100-01-01T01:00:00+01:00"})).await;
    let early: Value = serde_json::from_slice(&show.buy(1, "ana", 1).await.body).unwrap();
    assert_eq!(early["code"], "not_on_sale");
    assert_eq!(
        (&early["opens_at"], early.get("closes_at")),
        (&json!("2100-01-01T00:00:00Z"), Some(&Value::Null))
    );

    let opens_at = clock(&db).await + TimeDelta::milliseconds(500);
    let show = show.with(json!({"opens_at": opens_at})).await;
    let keep_trying = async |on| loop {
        let (sent_at, reply) = (clock(&db).await, show.buy(on, "ana", 1).await);
        match &*reply.outcome() {
            "not_on_sale" => assert!(sent_at < opens_at),
            _ => break assert!(reply.order().created_at >= opens_at),
        }
    };
    join_all((0..6).map(keep_trying)).await;
    assert_eq!(show.counts().await, (94, 0, 6));
}

#[tokio::test]
async fn a_purchase_that_is_held_up_until_after_closing_is_refused() {
    let cluster = shared().await;
    let db = connect(&cluster).await;
    let closes_at = clock(&db).await + TimeDelta::seconds(1);
    let show = Show::new(&cluster, "batch", 100).await.with(json!({"closes_at": closes_at})).await;
    let row = HeldRow::lock(&cluster, &show).await;
    let release = async {
        eventually("the sale has closed", async || clock(&db).await >= closes_at).await;
        row.release().await;
    };
    let (replies, ()) = tokio::join!(join_all((0..3).map(|on| show.buy(on, "ana", 1))), release);
    assert_eq!(tally(&replies), "3 not_on_sale");
}

#[tokio::test]
async fn after_closing_orders_are_settled_and_replayed_and_nothing_new_is_sold() {
    let cluster = shared().await;
    let show = Show::new(&cluster, "batch", 3).await;
    let bought = show.buy_with_key(0, "key").await.order();
    let hold = show.hold(1, "ben", 2).await.order();
    let waiting = show.wait_for(2, "cy", 1).await.order();
    let show = show.with(json!({"closes_at": "2020-01-01T00:00:00Z"})).await;

    assert_eq!(show.buy_with_key(1, "key").await.outcome(), "replayed");
    assert_eq!(show.settle(2, hold.id, "confirm").await.outcome(), "ok");
    assert_eq!(show.settle(1, bought.id, "cancel").await.outcome(), "ok");
    for (on, route) in ["purchases", "holds", "waitlist"].into_iter().enumerate() {
        assert_eq!(show.order(on, route, "di", 1, None).await.outcome(), "not_on_sale");
    }
    assert_eq!(show.counts().await, (1, 0, 2), "no offer is made");

    let show = show.with(json!({"closes_at": null})).await;
    assert_eq!(show.stored(waiting.id).await.status, Status::Held);
}

#[tokio::test]
async fn each_type_has_a_window_of_its_own() {
    let cluster = shared().await;
    let types = json!([
        {"name": "early", "closes_at": "2020-01-01T00:00:00Z"},
        {"name": "standard", "opens_at": "2020-01-01T00:00:00Z"},
        {"name": "door", "opens_at": "2100-01-01T00:00:00Z"},
    ]);
    let show = Show::with_types(&cluster, 10, types).await;
    for (on, shut) in ["early", "door"].into_iter().enumerate() {
        let reply = show.basket(on, "purchases", vec![any("standard", 1), any(shut, 1)]).await;
        assert_eq!(reply.outcome(), "not_on_sale");
        assert_eq!(reply.problem().unwrap().particulars.ticket_type, Some(shut.into()));
    }
    assert_eq!(show.basket(2, "purchases", vec![any("standard", 1)]).await.outcome(), "placed");
    let backwards =
        json!({"opens_at": "2031-01-01T00:00:00Z", "closes_at": "2030-01-01T00:00:00Z"});
    for wrong in [backwards, json!({"opens_at": "2030-01-01T10:00:00"})] {
        assert!(show.change(0, wrong).await.detail().contains("opens_at"));
    }
}

#[tokio::test]
async fn the_first_and_last_instants_survive_the_servers_time_zone() {
    let cluster = start(plan(0, &[])).await;
    let window = json!({"opens_at": "1970-01-01T00:00:00Z", "closes_at": "9999-12-31T23:59:59Z"});
    for zone in ["Pacific/Auckland", "Africa/Monrovia"] {
        let set = format!("ALTER DATABASE postgres SET timezone = '{zone}'");
        execute(&mut connect(&cluster).await, &set).await;
        let serve = Serve::spawn(&[("DATABASE_URL", &cluster.postgres.url)]);
        let show =
            Show::on(vec![serve.api(None).await], "batch", 1).await.with(window.clone()).await;
        assert_eq!(show.buy(0, "ana", 1).await.outcome(), "placed");
        assert_eq!(json!(show.api(0).event(show.id).await.unwrap().window), window);
    }
}
