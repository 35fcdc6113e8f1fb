//! No wait for a migration is endless or silent, and one that stops leaves nothing.

use boxoffice::lab::cluster::Signal;
use tokio_postgres::Client;

use crate::{site::*, support::*};

const WAITING: &str = "waiting for the holder of the migration lock";

/// Makes the first migration to create `orders` take a minute.
async fn slow_down(db: &mut Client) {
    let trigger = "
        CREATE SCHEMA test; CREATE SEQUENCE test.tries;
        CREATE FUNCTION test.linger() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF EXISTS (SELECT FROM pg_event_trigger_ddl_commands() WHERE object_identity = 'public.orders')
            THEN
                IF nextval('test.tries') = 1 THEN
                    FOR turn IN 1..6000 LOOP
                        EXIT WHEN pg_sequence_last_value('test.tries') > 1;
                        PERFORM pg_sleep(0.01);
                    END LOOP;
                END IF;
            END IF;
        END $$;
        CREATE EVENT TRIGGER linger ON ddl_command_end EXECUTE FUNCTION test.linger()";
    execute(db, trigger).await;
}

async fn until_it_lingers(db: &Client) {
    let begun = "SELECT is_called FROM test.tries";
    eventually("the migration is under way", async || value(db, begun).await).await;
}

async fn let_it_go_on(db: &Client) {
    value::<i64>(db, "SELECT nextval('test.tries')").await;
}

#[tokio::test]
async fn a_long_migration_is_waited_for_and_a_frozen_one_is_not() {
    let (cluster, mut db) = empty().await;
    slow_down(&mut db).await;
    let settings = [("DATABASE_URL", &*cluster.postgres.url)];
    let first = Serve::spawn(&settings);
    until_it_lingers(&db).await;
    let second = Serve::spawn(&settings);
    second.logged("message", WAITING).await;
    let outlasts_a_sale = "SELECT EXISTS (SELECT FROM pg_stat_activity
                           WHERE wait_event = 'PgSleep' AND now() - query_start > '4 s')";
    eventually("it has run for long", async || value(&db, outlasts_a_sale).await).await;

    first.signal(Signal::SIGSTOP);
    let_it_go_on(&db).await;
    let show = Show::on(vec![second.api(None).await], "batch", 1).await;
    assert_eq!(show.buy(0, "ana", 1).await.outcome(), "placed");
}

#[tokio::test]
async fn sigterm_ends_a_migration_and_the_wait_for_one() {
    let (cluster, mut db) = empty().await;
    slow_down(&mut db).await;
    let settings = [("DATABASE_URL", &*cluster.postgres.url)];
    let migrating = Serve::spawn(&settings);
    until_it_lingers(&db).await;
    let waiting = Serve::spawn(&settings);
    waiting.logged("message", WAITING).await;
    for mut serve in [waiting, migrating] {
        serve.signal(Signal::SIGTERM);
        assert_eq!(serve.exit_code().await, Some(0));
    }
    let left = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'boxoffice'";
    eventually("Postgres has stopped too", async || value::<i64>(&db, left).await == 0).await;
    assert_eq!(contents(&db, "public").await, [""; 0]);
}

#[tokio::test]
async fn a_stranger_who_keeps_the_lock_is_named_and_stops_only_migrations() {
    let (cluster, mut db) = empty().await;
    let url = &cluster.postgres.url;
    succeeds(url, "lock --backend postgres nightly -- true").await;
    execute(&mut db, "SELECT pg_advisory_lock(x'626f786f66666963'::bigint)").await;
    succeeds(url, "lock --backend postgres nightly -- true").await;
    let pid: i32 = value(&db, "SELECT pg_backend_pid()").await;
    let refusal = Serve::spawn(&[("DATABASE_URL", url)]).refusal().await;
    assert!(refusal.contains(&format!("pg_terminate_backend({pid})")), "{refusal}");
}

#[tokio::test]
async fn distributing_without_citus_says_so_and_changes_nothing() {
    let (cluster, db) = empty().await;
    let output = boxoffice(&cluster.postgres.url, "migrate --citus").await;
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("CREATE EXTENSION citus"));
    assert!(contents(&db, "public").await.is_empty());
}
