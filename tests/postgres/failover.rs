//! A synchronous standby. No write gets a 2xx until the standby has what the answer rests on.

use boxoffice::lab::{
    api::{Api, Reply},
    cluster::{Cluster, Process},
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::{Value, json};
use tokio_postgres::Client;

use crate::{site::*, support::*};

const STRATEGIES: [&str; 4] = ["batch", "atomic", "row-lock", "optimistic"];
const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

async fn with_standby() -> (Cluster, Client, Process) {
    let (cluster, db) = empty().await;
    let standby = Process::standby(&cluster.postgres).await.unwrap();
    (cluster, db, standby)
}

async fn shows(api: &Api, capacity: i64) -> Vec<Show> {
    join_all(STRATEGIES.map(|strategy| Show::on(vec![api.clone()], strategy, capacity))).await
}

/// Does what an operator does to commits that hang, until `work` is done. That also saves waiting
/// for the instance to give up. Each such commit is then in the primary alone, for all to see.
async fn cancelling_waits<T>(db: &Client, work: impl Future<Output = T>) -> T {
    let cancel = format!("SELECT pg_cancel_backend(pid) {WAITING}");
    let cancel = eventually("the work is done", async || {
        db.batch_execute(&cancel).await.unwrap();
        false
    });
    tokio::select! {
        done = work => done,
        () = cancel => unreachable!(),
    }
}

#[tokio::test]
async fn a_commit_whose_wait_is_cancelled_is_unknown() {
    let (cluster, db, mut standby) = with_standby().await;
    let (mut instance, api) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let shows = shows(&api, 9).await;
    standby.crash();
    // The second keeps Postgres's warning from clients, and the third skips the wait altogether.
    for (setting, to) in [
        ("log_min_messages", "error"),
        ("client_min_messages", "error"),
        ("synchronous_commit", "local"),
    ] {
        set(&db, setting, to).await;
        instance.restart().await.unwrap();
        for show in &shows {
            let reply = cancelling_waits(&db, show.buy(0, "ana", 1)).await;
            assert_eq!(reply.outcome(), "outcome_unknown", "with {setting} = {to}");
        }
    }
}

#[tokio::test]
async fn the_feed_and_the_seat_map_show_nothing_that_a_failover_could_take_back() {
    let (cluster, db, mut standby) = with_standby().await;
    let (_instance, api) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let stalls = json!([{"name": "stalls", "rows": [{"name": "A", "seats": 2}]}]);
    let show = Show::on(vec![api.clone()], "batch", 2).await.with(json!({"types": stalls})).await;
    let get = async |rest| api.call(Method::GET, &show.path(rest), None).await.unwrap();
    assert_eq!(get("/seats").await.outcome(), "ok");

    standby.crash();
    let basket = json!({"buyer": "ana", "items": [{"type": "stalls", "seats": ["A-1"]}]});
    let purchase = Repeatable(Method::POST, show.path("/purchases"), basket);
    assert_eq!(cancelling_waits(&db, purchase.send(&api)).await.outcome(), "outcome_unknown");
    assert_eq!(api.event(show.id).await.unwrap().sold, 1, "a plain read sees it");
    for rest in ["/changes", "/seats"] {
        assert_eq!(cancelling_waits(&db, get(rest)).await.outcome(), "unavailable", "{rest}");
    }

    standby.restart().await.unwrap();
    eventually("the feed has it", async || get("/changes").await.text().contains("A-1")).await;
    assert!(get("/seats").await.text().contains("\"s-\""));
}

/// A write that is safe to send again.
#[derive(Debug)]
struct Repeatable(Method, String, Value);

impl Repeatable {
    async fn send(&self, api: &Api) -> Reply {
        let Self(method, path, body) = self;
        let mut request = api.request(method.clone(), path);
        if *method == Method::POST && !body.is_null() {
            request = request.header("Idempotency-Key", "key");
        }
        let body = if body.is_null() { String::new() } else { body.to_string() };
        api.send(request.body(body.into()).unwrap()).await.unwrap()
    }
}

/// One of each kind, for events that end up with tickets left, sold out, and with seats.
async fn repeatable_writes(api: &Api) -> Vec<Repeatable> {
    let (post, patch) = (
        |path, body| Repeatable(Method::POST, path, body),
        |path, body| Repeatable(Method::PATCH, path, body),
    );
    let mut writes = vec![
        post("/events".into(), json!({"name": "Gala", "capacity": 1})),
        patch("/jobs/expire-holds".into(), json!({"paused": true})),
    ];
    for strategy in STRATEGIES.into_iter().chain(["serializable", "advisory-lock"]) {
        for settings in [json!({"max_per_buyer": 2}), json!({"capacity": 4})] {
            let show = Show::on(vec![api.clone()], strategy, 9).await.with(settings).await;
            let hold = async |buyer, quantity| {
                show.path(&format!("/orders/{}", show.hold(0, buyer, quantity).await.order().id))
            };
            writes.extend([
                post(hold("ben", 1).await + "/confirm", Value::Null),
                post(hold("cy", 1).await + "/cancel", Value::Null),
                patch(hold("di", 2).await, json!({"quantity": 1})),
                post(show.path("/purchases"), json!({"buyer": "ana", "quantity": 2})),
                patch(show.path(""), json!({"name": "Renamed"})),
            ]);
        }
    }
    let stalls = json!([{"name": "stalls", "rows": [{"name": "A", "seats": 1}]}]);
    let seated = json!({"name": "Recital", "capacity": 1, "types": stalls});
    let seated: Value = api.post("/events", seated).await.unwrap();
    for (route, buyer) in [("holds", "ana"), ("waitlist", "ben")] {
        let basket = json!({"buyer": buyer, "items": [{"type": "stalls", "quantity": 1}]});
        writes.push(post(format!("/events/{}/{route}", seated["id"].as_str().unwrap()), basket));
    }
    writes
}

#[tokio::test]
async fn an_answer_that_changes_nothing_waits_for_the_standby_too() {
    let (cluster, db, mut standby) = with_standby().await;
    let (_writer, writer) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let (_other, other) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let writes = repeatable_writes(&writer).await;
    let all_succeed = async || {
        for write in &writes {
            let reply = write.send(&writer).await;
            assert!(reply.status.is_success(), "{write:?}: {reply:?}");
        }
    };
    // The checkpointer is the one that tells commits whether to wait.
    let wait_for = async |standbys| {
        set(&db, "synchronous_standby_names", standbys).await;
        db.batch_execute("CHECKPOINT").await.unwrap();
    };

    // Each write is now in the primary alone, as after an `outcome_unknown`.
    standby.crash();
    wait_for("").await;
    all_succeed().await;
    wait_for("*").await;
    for (write, api) in writes.iter().flat_map(|write| [(write, &writer), (write, &other)]) {
        let repeated = cancelling_waits(&db, write.send(api)).await;
        assert_eq!(repeated.status, 503, "the standby has nothing of {write:?}");
    }
    standby.restart().await.unwrap();
    all_succeed().await;
}

#[tokio::test]
async fn a_retry_is_not_acknowledged_from_a_restarted_primary_alone() {
    let (mut cluster, db, mut standby) = with_standby().await;
    let (_instance, api) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let shows = shows(&api, 1).await;
    let buy = async || join_all(shows.iter().map(|show| show.buy_with_key(0, "key"))).await;
    standby.crash();
    // One at a time: a request that only shares another's commit is unknown too, with no order.
    for show in &shows {
        let reply = cancelling_waits(&db, show.buy_with_key(0, "key")).await;
        assert_eq!(reply.outcome(), "outcome_unknown");
    }
    cluster.postgres.restart().await.unwrap();
    eventually("it has reconnected", async || api.event(shows[0].id).await.is_ok()).await;
    let retried = buy().await;
    assert!(retried.iter().all(|reply| reply.status == 503), "{}", tally(&retried));

    standby.restart().await.unwrap();
    let replayed = join_all(shows.iter().map(|show| show.buy_patiently(0, "key"))).await;
    assert_eq!(tally(&replayed), "4 replayed");
    cluster.postgres.crash();
    standby.promote().await.unwrap();
    let (_instance, api) = instance(&standby.url, &["--no-jobs"]).await;
    for (show, reply) in shows.iter().zip(replayed) {
        assert_eq!(api.orders(show.id).await.unwrap(), [reply.order()]);
    }
}

#[tokio::test]
async fn abandoned_commits_do_not_pile_up() {
    const BUDGET: i64 = 2 + 14;
    let (cluster, db, mut standby) = with_standby().await;
    let flags = ["--no-jobs", "--sale-connections", "2", "--deadline", "1s"];
    let (_instance, api) = instance(&cluster.postgres.url, &flags).await;
    let mut events = Vec::new();
    for _ in 0..15 {
        events.extend(shows(&api, 9).await);
    }
    standby.crash();
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'boxoffice'";
    for wave in events.chunks(20) {
        let replies = join_all(wave.iter().map(|show| show.buy(0, "ana", 1))).await;
        assert!(replies.iter().all(|reply| reply.status == 503), "{}", tally(&replies));
        assert!(tally(&replies).contains("outcome_unknown"));
        assert!(value::<i64>(&db, connections).await <= BUDGET);
    }
    let waiting = format!("SELECT count(*) {WAITING}");
    eventually("no commit is left waiting", async || value::<i64>(&db, &waiting).await == 0).await;
}

#[tokio::test]
async fn an_instance_is_not_ready_while_its_postgres_is_a_standby() {
    let mut cluster = start(plan(1, &["--no-jobs"])).await;
    let show = Show::new(&cluster, "batch", 0).await;
    execute(
        &mut connect(&cluster).await,
        "COPY (SELECT WHERE false) TO PROGRAM 'touch standby.signal'",
    )
    .await;
    cluster.postgres.restart().await.unwrap();
    let ready = async || show.api(0).call(Method::GET, "/readyz", None).await.unwrap();
    eventually("it says why it is not ready", async || ready().await.text().contains("read-only"))
        .await;
    assert_eq!(ready().await.status, 503);
    assert_eq!(show.buy(0, "ana", 1).await.outcome(), "unavailable", "old rows prove no sell-out");

    cluster.postgres.promote().await.unwrap();
    eventually("it is ready", async || ready().await.status == 200).await;
}
