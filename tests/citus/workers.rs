//! A worker that is down, silent, or without its standby.

use boxoffice::lab::cluster::{Cluster, Signal};
use futures_util::future::join_all;
use hyper::Method;
use nix::{sys::signal::kill, unistd::Pid};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{site::*, support::*};

/// That many events on the first worker, and one on the other.
async fn on_both(cluster: &Cluster, many: usize) -> (Vec<Show>, Show) {
    let (mut first, mut other) = (Vec::new(), None);
    while first.len() < many || other.is_none() {
        let show = Show::new(cluster, "batch", 1000).await;
        match home_of(cluster, &show).await.port() == cluster.workers[0].port() {
            true => first.push(show),
            false => other = Some(show),
        }
    }
    (first, other.unwrap())
}

/// While crowds keep trying the events that are cut off, the spared one does all that it should.
async fn assert_costs_only(cut_off: &[Show], spared: &Show) {
    let done = CancellationToken::new();
    let keep_trying = async |show: &Show| {
        while !done.is_cancelled() {
            let list = show.api(0).call(Method::GET, "/events", None);
            let (sale, read, list) =
                tokio::join!(show.buy_with_key(0, "key"), show.get(0, ""), list);
            assert_eq!([sale.status, read.status, list.unwrap().status], [503; 3]);
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
    };
    let carry_on = async {
        for _ in 0..10 {
            let hold = spared.hold(0, "ben", 1).await.order().id;
            assert_eq!(spared.settle(0, hold, "confirm").await.outcome(), "ok");
            assert_eq!(spared.get(0, "").await.outcome(), "ok");
        }
        let spared = spared.clone().with(json!({"hold_seconds": 1})).await;
        spared.hold(0, "cy", 1).await.order();
        let mut rest = "/changes?wait=30".to_owned();
        eventually("the feed tells of the expiry", async || {
            let page = spared.get(0, &rest).await.json::<serde_json::Value>().unwrap();
            rest = format!("/changes?wait=30&after={}", page["next"].as_str().unwrap());
            page["items"].as_array().unwrap().iter().any(|change| change["kind"] == "expired")
        })
        .await;
        done.cancel();
    };
    tokio::join!(join_all(cut_off.iter().map(keep_trying)), carry_on);
}

async fn assert_sells_once(shows: &[Show]) {
    for show in shows {
        assert_eq!(show.buy_patiently(0, "key").await.status, 201);
        assert_eq!(show.counts().await, (999, 0, 1));
    }
}

#[tokio::test]
async fn a_worker_that_is_down_costs_only_its_own_events() {
    let mut cluster = start(plan(1, &[])).await;
    let (cut_off, spared) = on_both(&cluster, 4).await;
    cluster.workers[0].crash();
    assert_costs_only(&cut_off, &spared).await;
    cluster.workers[0].restart().await.unwrap();
    assert_sells_once(&cut_off).await;
}

#[tokio::test]
async fn a_silent_worker_costs_only_its_own_events() {
    let cluster = start(plan(1, &[])).await;
    let (cut_off, spared) = on_both(&cluster, 30).await;
    let worker = &cluster.workers[0];
    let db = connect_to(worker).await;
    worker.signal(Signal::SIGSTOP);
    let frozen = Frozen::these(value(&db, "SELECT array_agg(pid) FROM pg_stat_activity").await);
    assert_costs_only(&cut_off, &spared).await;
    drop(frozen);
    worker.signal(Signal::SIGCONT);
    assert_sells_once(&cut_off).await;
}

/// A server's processes, which go on when this is dropped.
struct Frozen(Vec<i32>);

impl Frozen {
    fn these(pids: Vec<i32>) -> Self {
        let frozen = Self(pids);
        frozen.signal(Signal::SIGSTOP);
        frozen
    }

    fn signal(&self, signal: Signal) {
        for pid in &self.0 {
            kill(Pid::from_raw(*pid), signal).ok();
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.signal(Signal::SIGCONT);
    }
}

#[tokio::test]
async fn nothing_is_acknowledged_that_a_workers_standby_lacks() {
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let show = Show::new(&cluster, "batch", 100).await;
    show.buy_with_key(0, "key").await.order();
    let db = connect_to(home_of(&cluster, &show).await).await;
    set(&db, "synchronous_commit", "off").await;
    set(&db, "synchronous_standby_names", "missing").await;
    db.batch_execute("CHECKPOINT").await.unwrap();

    for end_the_wait in ["pg_cancel_backend", "pg_terminate_backend"] {
        let writes = async {
            [
                show.buy(0, "ben", 1).await,
                show.buy_with_key(0, "key").await,
                show.wait_for(0, "cy", 1).await,
                show.change(0, json!({"name": "Another"})).await,
            ]
        };
        let end = format!(
            "SELECT {end_the_wait}(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        );
        let keep_ending =
            eventually("the writes are answered", async || db.batch_execute(&end).await.is_err());
        let replies = tokio::select! {
            replies = writes => replies,
            () = keep_ending => unreachable!(),
        };
        assert_eq!(tally(&replies), "4 outcome_unknown", "after {end_the_wait}");
    }
}
