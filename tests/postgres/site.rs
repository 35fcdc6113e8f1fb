//! One Postgres, and the programs that a test points at it.

use std::process::Output;

use boxoffice::{
    lab::{
        api::Api,
        cluster::{Cluster, Process},
    },
    shop::Addresses,
};
use tokio::process::Command;
use tokio_postgres::{Client, types::FromSqlOwned};

use crate::support::*;

/// A new Postgres with no tables, and a connection to it.
pub async fn empty() -> (Cluster, Client) {
    let cluster = start(plan(0, &[])).await;
    let db = connect(&cluster).await;
    (cluster, db)
}

pub async fn instance(url: &str, flags: &[&str]) -> (Process, Api) {
    let addresses = Addresses { database_url: Some(url.into()), ..Addresses::default() };
    let instance = Process::instance(&plan(0, flags), "instance", &addresses).await.unwrap();
    let api = Api::new(&instance.url, None).unwrap();
    (instance, api)
}

/// Runs a command to its end.
pub async fn boxoffice(url: &str, words: &str) -> Output {
    let mut command = Command::new(BINARY);
    command.args(words.split(' ')).env("DATABASE_URL", url).kill_on_drop(true);
    command.output().await.unwrap()
}

pub async fn succeeds(url: &str, words: &str) {
    let output = boxoffice(url, words).await;
    assert!(output.status.success(), "{output:?}");
}

pub async fn value<T: FromSqlOwned>(db: &Client, select: &str) -> T {
    db.query_typed_one(select, &[]).await.unwrap().get(0)
}

/// Changes a setting of the whole server, and waits until it has noticed.
pub async fn set(db: &Client, setting: &str, to: &str) {
    db.batch_execute(&format!("ALTER SYSTEM SET {setting} = '{to}'")).await.unwrap();
    db.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    let show = format!("SHOW {setting}");
    eventually(&format!("{setting} is {to}"), async || value::<String>(db, &show).await == to)
        .await;
}

/// A new role, and the address that logs in as it.
pub async fn role(cluster: &Cluster, db: &Client, name: &str) -> String {
    db.batch_execute(&format!("CREATE ROLE {name} LOGIN PASSWORD 'secret'")).await.unwrap();
    format!("postgres://{name}:secret@127.0.0.1:{}/postgres", cluster.postgres.port())
}

/// The names of the tables, types and functions in a schema.
pub async fn contents(db: &Client, schema: &str) -> Vec<String> {
    let select = format!(
        "SELECT ARRAY(
             SELECT typname::text FROM pg_type
             WHERE typnamespace = '{schema}'::regnamespace AND typelem = 0
             UNION SELECT proname FROM pg_proc WHERE pronamespace = '{schema}'::regnamespace
             ORDER BY 1)"
    );
    value(db, &select).await
}

/// Buys, holds, confirms, cancels and reads under each kind of strategy, and sees a job run.
pub async fn does_everything(api: &Api) {
    for strategy in ["batch", "atomic", "row-lock", "serializable", "advisory-lock", "db-lock"] {
        let show = Show::on(vec![api.clone()], strategy, 3).await;
        let show = show.with(serde_json::json!({"max_per_buyer": 2})).await;
        let bought = show.buy_with_key(0, "key").await.order();
        assert_eq!(show.buy_with_key(0, "key").await.outcome(), "replayed");
        let held = show.hold(0, "ben", 2).await.order();
        assert_eq!(show.buy(0, "cy", 1).await.outcome(), "sold_out");
        assert_eq!(show.settle(0, held.id, "confirm").await.outcome(), "ok");
        assert_eq!(show.settle(0, bought.id, "cancel").await.outcome(), "ok");
        assert_eq!(api.orders(show.id).await.unwrap().len(), 2);
        assert_eq!(show.counts().await, (1, 0, 2));
    }
    let show = Show::on(vec![api.clone()], "batch", 1).await;
    let show = show.with(serde_json::json!({"hold_seconds": 1})).await;
    show.hold(0, "ana", 1).await.order();
    show.until_counts((1, 0, 0)).await;
}
