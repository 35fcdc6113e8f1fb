//! A synchronous standby. No write gets a 2xx until the standby has what the answer rests on.

use boxoffice::lab::{
    api::{Api, Reply},
    cluster::{Cluster, Process},
};
use futures_util::future::join_all;
use hyper::Method;
use serde_json::json;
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
#[ignore = "a repeated confirm or cancel does not wait for the standby yet"]
async fn an_answer_that_changes_nothing_waits_for_the_standby_too() {
    let (mut cluster, db, mut standby) = with_standby().await;
    let both = cluster
        .postgres
        .url
        .replace("/postgres?", &format!(",127.0.0.1:{}/postgres?", standby.port()));
    let (_instance, api) = instance(&both, &["--no-jobs"]).await;
    let shows = shows(&api, 3).await;
    let mut requests = vec![
        (Method::POST, "/events".to_owned(), Some("key"), json!({"name": "Gala", "capacity": 1})),
        (Method::PATCH, "/jobs/expire-holds".into(), None, json!({"paused": true})),
    ];
    for show in &shows {
        for action in ["confirm", "cancel"] {
            let hold = show.hold(0, "ben", 1).await.order().id;
            requests.push((
                Method::POST,
                show.path(&format!("/orders/{hold}/{action}")),
                None,
                json!(null),
            ));
        }
        requests.push((
            Method::POST,
            show.path("/purchases"),
            Some("key"),
            json!({"buyer": "ana"}),
        ));
        requests.push((Method::PATCH, show.path(""), None, json!({"name": "Renamed"})));
    }
    let send = async |(method, path, key, body): &(
        Method,
        String,
        Option<&str>,
        serde_json::Value,
    )|
           -> Reply {
        let request = key.iter().fold(api.request(method.clone(), path), |request, key| {
            request.header("Idempotency-Key", *key)
        });
        let body = if body.is_null() { String::new() } else { body.to_string() };
        api.send(request.body(body.into()).unwrap()).await.unwrap()
    };

    standby.crash();
    for request in &requests {
        let first = cancelling_waits(&db, send(request)).await;
        assert_eq!(first.outcome(), "outcome_unknown", "{request:?}");
        let repeated = cancelling_waits(&db, send(request)).await;
        assert_eq!(repeated.status, 503, "the standby has nothing of {request:?}");
    }
    assert_eq!(shows[0].counts().await, (1, 0, 2), "the primary has it all");

    // The failover loses all of that, which is allowed, since nobody was told of it.
    cluster.postgres.crash();
    standby.restart().await.unwrap();
    standby.promote().await.unwrap();
    eventually("it finds the new primary", async || api.event(shows[0].id).await.is_ok()).await;
    assert_eq!(shows[0].counts().await, (1, 2, 0));
    for request in requests.iter().chain(&requests) {
        assert!(send(request).await.status.is_success(), "{request:?}");
    }
    for show in &shows {
        assert_eq!(show.counts().await, (1, 0, 2));
    }
}

#[tokio::test]
async fn a_retry_is_not_acknowledged_from_a_restarted_primary_alone() {
    let (mut cluster, _, mut standby) = with_standby().await;
    let (_instance, api) = instance(&cluster.postgres.url, &["--no-jobs"]).await;
    let shows = shows(&api, 1).await;
    let buy = async || join_all(shows.iter().map(|show| show.buy_with_key(0, "key"))).await;
    standby.crash();
    assert_eq!(tally(&buy().await), "4 outcome_unknown");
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
