//! Instances that start, stop, freeze and crash.

use std::process::{Command, Stdio};

use boxoffice::{domain::Order, lab::cluster::Signal, shop::LockKind};
use futures_util::future::join_all;
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn instances_that_start_together_migrate_once() {
    let cluster = start(plan(6, &[])).await;
    let show = Show::new(&cluster, "batch", 6).await;
    assert_eq!(tally(&join_all((0..6).map(|on| show.buy(on, "ana", 1))).await), "6 placed");
}

#[tokio::test]
async fn a_database_that_cannot_store_every_name_is_refused() {
    let cluster = start(plan(0, &[])).await;
    let create = "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0";
    execute(&mut connect(&cluster).await, create).await;
    let url = cluster.postgres.url.replace("/postgres?", "/latin?");
    let refusal = Serve::spawn(&[("DATABASE_URL", &url)]).refusal().await;
    assert!(refusal.contains("LATIN1") && refusal.contains("UTF8"), "{refusal}");
    let latin = boxoffice::store::connect(&url).await.unwrap();
    assert!(latin.batch_execute("TABLE events").await.is_err(), "it has left tables behind");
}

#[tokio::test]
async fn an_older_release_runs_on_a_newer_schema() {
    let mut cluster = start(plan(1, &[])).await;
    let newer = "ALTER TABLE events ADD venue text; ALTER TABLE orders ADD seat text;
                 INSERT INTO boxoffice_migrations VALUES (9999, 'seats')";
    let show = Show::new(&cluster, "batch", 6).await;
    let uses_every_table = async |key: &str| {
        let Ok(order) = show.buy_with_key(0, key).await.json::<Order>() else { return false };
        show.settle(0, order.id, "cancel").await.status == 200
            && show.api(0).orders(show.id).await.is_ok()
            && show.api(0).event(show.id).await.is_ok()
    };
    assert!(uses_every_table("before").await);
    execute(&mut connect(&cluster).await, newer).await;
    assert!(uses_every_table("during").await);
    cluster.instances[0].restart().await.unwrap();
    assert!(uses_every_table("after").await);
    assert_eq!(show.counts().await, (6, 0, 0));
}

#[tokio::test]
async fn sigterm_finishes_the_sales_in_flight() {
    let mut cluster = start(plan(2, &["--deadline", "30s"])).await;
    let show = Show::new(&cluster, "db-lock", 20).await;
    let guard = hold_lock(&cluster, LockKind::Postgres, &show).await;
    let stop = async {
        until_waiting(show.api(1), 10).await;
        cluster.instances[1].signal(Signal::SIGTERM);
        let address = ("127.0.0.1", cluster.instances[1].port());
        eventually("it stops listening", async || TcpStream::connect(address).await.is_err()).await;
        guard.release().await.unwrap();
    };
    let (replies, ()) = tokio::join!(join_all((0..10).map(|_| show.buy(1, "ana", 1))), stop);
    assert_eq!(tally(&replies), "10 placed");
    assert_eq!(cluster.instances[1].exit_code().await.unwrap(), Some(0));
    assert_eq!(show.counts().await, (10, 0, 10));
}

#[tokio::test]
async fn a_hangup_stops_an_instance_unless_it_runs_under_nohup() {
    let cluster = start(plan(0, &[])).await;
    let settings = [("DATABASE_URL", &*cluster.postgres.url)];
    let mut nohup = Command::new(which::which("nohup").unwrap());
    nohup.arg(BINARY).stdout(Stdio::null());
    // A handler is undone by exec, so the plain instance cannot inherit a nohup around the tests.
    drop(tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup()));
    let (detached, mut plain) = (Serve::spawn_as(nohup, &settings), Serve::spawn(&settings));
    let show = Show::on(vec![detached.api(None).await, plain.api(None).await], "batch", 1).await;
    detached.signal(Signal::SIGHUP);
    plain.signal(Signal::SIGHUP);
    assert_eq!(plain.exit_code().await, Some(0));
    assert_eq!(show.buy(0, "ana", 1).await.outcome(), "placed");
}

#[tokio::test]
async fn a_frozen_instance_does_not_keep_the_row() {
    let cluster = start(plan(2, &["--no-jobs"])).await;
    let show = Show::new(&cluster, "row-lock", 1).await;
    let mut row = HeldRow::lock(&cluster, &show).await;
    let meanwhile = async {
        row.until_blocking(1).await;
        cluster.instances[1].signal(Signal::SIGSTOP);
        row.release().await; // to the frozen instance, which is first in the queue
        assert_eq!(show.buy_patiently(0, "awake").await.outcome(), "placed");
        cluster.instances[1].signal(Signal::SIGCONT);
    };
    let (frozen, ()) = tokio::join!(show.buy_with_key(1, "frozen"), meanwhile);
    assert_eq!(frozen.outcome(), "sold_out");
    assert_eq!(show.counts().await, (0, 0, 1));
}

#[tokio::test]
async fn commits_wait_for_the_disk_whatever_the_server_is_set_to() {
    let mut cluster = start(plan(2, &["--no-jobs"])).await;
    let mut db = connect(&cluster).await;
    let refuse_lazy_commits = "
        CREATE FUNCTION durable() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN ASSERT current_setting(''synchronous_commit'') = ''on''; RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER durable AFTER INSERT OR UPDATE ON orders
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION durable()";
    execute(&mut db, refuse_lazy_commits).await;
    let mut shows = Vec::new();
    for strategy in ["batch", "row-lock", "db-lock"] {
        shows.push(Show::new(&cluster, strategy, 9).await);
    }
    let sell_everywhere = async || {
        for (show, on) in shows.iter().flat_map(|show| [(show, 0), (show, 1)]) {
            assert_eq!(show.buy(on, "ana", 1).await.outcome(), "placed");
        }
    };
    sell_everywhere().await;

    execute(&mut db, "ALTER SYSTEM SET synchronous_commit = off").await;
    execute(&mut db, "ALTER SYSTEM SET fsync = off").await;
    execute(&mut db, "SELECT pg_reload_conf()").await;
    // One instance keeps its connections from before, and the other makes new ones.
    cluster.instances[1].restart().await.unwrap();
    sell_everywhere().await;
    let warned = |on: usize| cluster.instances[on].log().contains("fsync = off");
    assert!(warned(1) && !warned(0));
    let unguarded = db.batch_execute("UPDATE orders SET quantity = 1").await;
    assert!(format!("{unguarded:?}").contains("assertion failed"));
}
