//! Behind PgBouncer with its default settings, every guarantee holds.

use boxoffice::lab::{
    cluster::{Pooling, Process, Signal},
    proxy::{Network, Proxy},
};
use futures_util::future::join_all;

use crate::{site::*, support::*};

async fn every_guarantee_holds(pooling: Pooling) {
    let (mut cluster, db) = empty().await;
    // Commits are acknowledged from memory, and stay there for long.
    set(&db, "synchronous_commit", "off").await;
    set(&db, "wal_writer_delay", "10s").await;
    let mut pooler = Process::pgbouncer(&cluster.postgres.url, pooling).await.unwrap();
    let started = join_all([(); 3].map(|()| instance(&pooler.url, &[]))).await;
    does_everything(&started[0].1).await;

    let neighbour = boxoffice::store::connect(&pooler.url).await.unwrap();
    let leaked = "SELECT ARRAY(SELECT name FROM pg_settings
                               WHERE source = 'session' AND name <> 'application_name'
                               UNION SELECT name FROM pg_prepared_statements
                               UNION SELECT mode FROM pg_locks WHERE locktype = 'advisory')";
    assert_eq!(value::<Vec<String>>(&neighbour, leaked).await, [""; 0]);

    drop(started); // their jobs' commits would flush the sales along with them
    let (_instance, api) = instance(&pooler.url, &["--no-jobs"]).await;
    for strategy in ["batch", "atomic", "optimistic", "row-lock"] {
        let show = Show::on(vec![api.clone()], strategy, 9).await;
        let sold = join_all((0..9).map(|_| show.buy(0, "ana", 1))).await;
        assert_eq!(tally(&sold), "9 placed");
        cluster.postgres.restart().await.unwrap();
        pooler.restart().await.unwrap();
        let audit = async || api.get::<serde_json::Value>(&show.path("/audit")).await.is_ok();
        eventually("it has reconnected", audit).await;
        assert_eq!(show.counts().await, (0, 0, 9));
    }
}

#[tokio::test]
async fn session_pooling_loses_no_sale_in_a_crash() {
    every_guarantee_holds(Pooling::Session).await;
}

#[tokio::test]
async fn transaction_pooling_loses_no_sale_in_a_crash() {
    every_guarantee_holds(Pooling::Transaction).await;
}

#[tokio::test]
async fn waits_end_behind_a_transaction_pooler() {
    let (cluster, db) = empty().await;
    let pooler = Process::pgbouncer(&cluster.postgres.url, Pooling::Transaction).await.unwrap();
    let (instance, api) = instance(&pooler.url, &["--no-jobs", "--deadline", "1s"]).await;
    let shows = ["batch", "atomic", "row-lock"].map(|name| Show::on(vec![api.clone()], name, 9));
    let shows = join_all(shows).await;
    let buy = async || tally(&join_all(shows.iter().map(|show| show.buy(0, "ana", 1))).await);
    let none_left = async |waiting: &str| {
        let count = format!("SELECT count(*) FROM pg_stat_activity WHERE {waiting}");
        eventually(&format!("none has {waiting}"), async || value::<i64>(&db, &count).await == 0)
            .await;
    };

    let rows = join_all(shows.iter().map(|show| HeldRow::lock(&cluster, show))).await;
    assert_eq!(buy().await, "3 busy");
    none_left("wait_event_type = 'Lock'").await;
    join_all(rows.into_iter().map(HeldRow::release)).await;

    let mut row = HeldRow::lock(&cluster, &shows[2]).await;
    let freeze_with_the_row = async {
        row.until_blocking(1).await;
        instance.signal(Signal::SIGSTOP);
        row.release().await;
        HeldRow::lock(&cluster, &shows[2]).await.release().await;
        instance.signal(Signal::SIGCONT);
    };
    assert_eq!(tokio::join!(shows[2].buy(0, "ana", 1), freeze_with_the_row).0.status, 503);
    for show in &shows {
        assert_eq!(show.counts().await, (9, 0, 0));
    }

    Process::standby(&cluster.postgres).await.unwrap().crash();
    let outcomes = buy().await;
    assert!(outcomes.contains("outcome_unknown") && !outcomes.contains("placed"), "{outcomes}");
    none_left("wait_event = 'SyncRep'").await;
}

#[tokio::test]
async fn a_pooler_that_loses_its_server_after_the_commit_gives_unknown() {
    let (cluster, db) = empty().await;
    let proxy = Proxy::to(cluster.postgres.port()).await.unwrap();
    let behind_proxy = proxy.in_front_of(&cluster.postgres.url);
    let pooler = Process::pgbouncer(&behind_proxy, Pooling::Transaction).await.unwrap();
    let (_instance, api) = instance(&pooler.url, &["--no-jobs"]).await;
    let show = Show::on(vec![api], "batch", 1).await;
    let mut standby = Process::standby(&cluster.postgres).await.unwrap();
    standby.crash(); // so that the commit stands still

    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let cut = async {
        eventually("it has committed", async || value::<i64>(&db, waiting).await == 1).await;
        proxy.set(Network::Cut);
    };
    assert_eq!(tokio::join!(show.buy_with_key(0, "key"), cut).0.outcome(), "outcome_unknown");
    proxy.set(Network::Working);
    standby.restart().await.unwrap();
    assert_eq!(show.buy_patiently(0, "key").await.outcome(), "replayed");
}

/// Poolers and coordinators pass a lost server on as an ordinary ERROR.
#[tokio::test]
async fn an_error_that_tells_of_a_lost_server_proves_no_rollback() {
    let cluster = start(plan(1, &["--no-jobs"])).await;
    let fail_as_the_buyer_says = "
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN RAISE USING ERRCODE = NEW.buyer; END';
        CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON orders
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()";
    execute(&mut connect(&cluster).await, fail_as_the_buyer_says).await;
    for strategy in ["batch", "atomic", "row-lock"] {
        let show = Show::new(&cluster, strategy, 1).await;
        for code in ["08006", "08P01", "57P01", "40003"] {
            assert_eq!(show.buy(0, code, 1).await.outcome(), "outcome_unknown", "{code}");
        }
        assert_eq!(show.buy(0, "53100", 1).await.outcome(), "unavailable", "a full disk");
    }
}
