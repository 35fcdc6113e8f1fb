use std::time::Duration;

use boxoffice::{
    http::Problem,
    lab::{
        api::Api,
        cluster::{Cluster, Plan, Process},
        stage::Stage,
    },
    strategy::Point,
};
use hyper::Method;
use serde_json::json;

use crate::BINARY;

async fn lab(flags: &str) -> (Cluster, Api) {
    let flags = flags.split(' ').map(String::from).collect();
    let cluster = Cluster::start(Plan { flags, ..Plan::new(BINARY, 1) }).await.unwrap();
    let api = cluster.apis().unwrap().remove(0);
    (cluster, api)
}

/// A holds the event's row, and B waits for it.
async fn holder_and_waiter(api: &Api) -> (Stage, usize, usize) {
    let mut stage = Stage::new(api, "Concert", 1, "row-lock", None).await.unwrap();
    let a = stage.enter("A", api, "row-lock", None).await.unwrap();
    let b = stage.enter("B", api, "row-lock", None).await.unwrap();
    assert_eq!(stage.step(a).await.unwrap(), Point::Read);
    assert_eq!(stage.step(b).await.unwrap(), Point::Blocked);
    (stage, a, b)
}

#[tokio::test]
async fn a_stepped_buyer_outlasts_the_deadline_and_the_timeouts_of_postgres() {
    let (_cluster, api) = lab("--lab --deadline 200ms").await;
    let (mut stage, a, b) = holder_and_waiter(&api).await;

    // The twin: an ordinary buyer gives up on the same lock.
    let path = format!("/events/{}/purchases?strategy=row-lock", stage.event.id);
    let reply = api.call(Method::POST, &path, Some(&json!({"buyer": "C"}))).await.unwrap();
    assert_eq!(reply.problem().unwrap().code, "busy");

    assert_eq!(stage.step(b).await.unwrap(), Point::Blocked);
    for (buyer, outcome) in [(a, "sold"), (b, "sold_out")] {
        for _ in 0..4 {
            stage.step(buyer).await.unwrap();
        }
        assert_eq!(stage.actors[buyer].state.outcome.as_deref(), Some(outcome));
    }
}

#[tokio::test]
async fn abandoning_a_buyer_frees_its_lock_and_sells_nothing() {
    let (_cluster, api) = lab("--lab").await;
    let (mut stage, a, b) = holder_and_waiter(&api).await;
    assert_eq!(stage.step(a).await.unwrap(), Point::Written);

    let path = format!("/lab/buyers/{}", stage.actors[a].state.id);
    api.call(Method::DELETE, &path, None).await.unwrap();
    let woken = async { while stage.step(b).await.unwrap() == Point::Blocked {} };
    tokio::time::timeout(Duration::from_secs(30), woken).await.unwrap();
    assert_eq!(stage.moments.last().unwrap().holders.last().unwrap(), "B");
    assert_eq!(stage.observe().await.unwrap().sold, 0);
    let gone = stage.step(a).await.unwrap_err();
    assert_eq!(gone.downcast_ref::<Problem>().unwrap().code, "not_found");
}

#[tokio::test]
async fn stepping_needs_a_lab_instance_and_its_admin_token() {
    const TOKEN: &str = "an-admin-token-for-this-test";
    let (cluster, anonymous) = lab(&format!("--lab --admin-token {TOKEN}")).await;
    let admin = Api::new(&anonymous.url(), Some(TOKEN)).unwrap();
    let plain = Plan { flags: Vec::new(), ..cluster.plan.clone() };
    let plain = Process::instance(&plain, "plain", &cluster.addresses()).await.unwrap();
    let event = Stage::new(&admin, "Concert", 1, "row-lock", None).await.unwrap().event;

    for (api, seller, status) in [
        (&admin, "lost-update/broken", 200),
        (&admin, "lost-update/mended", 422),
        (&anonymous, "row-lock", 401),
        (&Api::new(&plain.url, None).unwrap(), "row-lock", 404),
    ] {
        let buyer = json!({"event_id": event.id, "buyer": "A", "seller": seller});
        let reply = api.call(Method::POST, "/lab/buyers", Some(&buyer)).await.unwrap();
        assert_eq!(reply.status, status, "{seller}: {reply:?}");
    }
}
