//! The most that one commit per sale can do on one event: pgbench, with no HTTP and no rules,
//! running a single statement that takes a ticket and stores an order.

use std::io::Write;

use anyhow::Context;
use tokio::process::Command;

use crate::lab::cluster::{clean_command, postgres_program};

const FRESH_TABLES: &str = r#"
    DROP TABLE IF EXISTS baseline_events, baseline_orders;
    CREATE TABLE baseline_events (id integer PRIMARY KEY, remaining integer);
    INSERT INTO baseline_events VALUES (1, 1000000000);
    CREATE TABLE baseline_orders (
        event_id integer, id uuid, buyer text COLLATE "C", idempotency_key text COLLATE "C",
        quantity integer, created_at timestamptz DEFAULT now(),
        PRIMARY KEY (event_id, id), UNIQUE (event_id, buyer, idempotency_key))"#;

const ONE_SALE: &str = "
    WITH ticket AS (
        UPDATE baseline_events SET remaining = remaining - 1 WHERE id = 1 AND remaining > 0 RETURNING id)
    INSERT INTO baseline_orders (event_id, id, buyer, idempotency_key, quantity)
    SELECT id, gen_random_uuid(), gen_random_uuid(), gen_random_uuid(), 1 FROM ticket;";

/// Sales per second, at the best of several client counts.
pub async fn measure(database_url: &str) -> anyhow::Result<f64> {
    let mut script = tempfile::NamedTempFile::with_prefix("boxoffice-")?;
    script.write_all(ONE_SALE.as_bytes())?;
    let db = crate::store::connect(database_url).await?;
    // The password goes by the environment, where other users cannot read it.
    let mut url = url::Url::parse(database_url)?;
    let password = url.password().unwrap_or_default().to_owned();
    url.set_password(None).ok();

    let mut best: f64 = 0.0;
    for clients in ["2", "4", "8"] {
        db.batch_execute(FRESH_TABLES).await?;
        let mut pgbench = Command::from(clean_command(&postgres_program("pgbench")?));
        pgbench.args([
            "--no-vacuum",
            "--protocol=prepared",
            "--time=1",
            "--client",
            clients,
            "--file",
        ]);
        let ran = pgbench
            .arg(script.path())
            .arg(url.as_str())
            .env("PGPASSWORD", &password)
            .kill_on_drop(true)
            .output()
            .await?;
        let report = String::from_utf8_lossy(&ran.stdout);
        let rate = report
            .lines()
            .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
        best = best.max(rate.with_context(|| {
            format!("pgbench failed: {}", String::from_utf8_lossy(&ran.stderr))
        })?);
    }
    Ok(best)
}
