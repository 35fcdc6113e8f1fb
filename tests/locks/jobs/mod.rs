//! Scheduled jobs, on real instances that have a database to themselves.

mod once;
mod overrun;
mod placement;
mod prewarm;
mod schedule;

use std::sync::Arc;

use boxoffice::{
    lab::{
        api::Api,
        cluster::{Cluster, Plan, Process},
    },
    shop::Addresses,
    store::{self, jobs::Run},
};
use chrono::{DateTime, TimeDelta, Utc};
use tokio_postgres::Client;
use uuid::Uuid;

use crate::support::*;

/// It ticks every second.
const JOB: &str = "expire-holds";

struct Office {
    instances: Vec<Process>,
    /// Postgres alone, until a test adds more.
    addresses: Addresses,
    db: Client,
    _cluster: Arc<Cluster>,
}

impl Office {
    async fn new() -> Self {
        let (cluster, name) = (servers().await, format!("jobs_{}", Uuid::new_v4().simple()));
        let server = store::connect(&cluster.postgres.url).await.unwrap();
        server.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        let url = cluster.postgres.url.replace("/postgres?", &format!("/{name}?"));
        store::migrate(&url, i64::MAX).await.unwrap();
        let db = store::connect(&url).await.unwrap();
        let addresses = Addresses { database_url: Some(url), ..Addresses::default() };
        let office = Self { instances: Vec::new(), addresses, db, _cluster: cluster };
        // With this key the history could not show a tick twice, whatever the scheduler did.
        office.execute("ALTER TABLE job_runs DROP CONSTRAINT job_runs_pkey").await;
        office
    }

    async fn start(&mut self, names: &[&str], flags: &[&str]) {
        self.start_as(BINARY, names, flags).await;
    }

    async fn start_as(&mut self, binary: &str, names: &[&str], flags: &[&str]) {
        let flags = flags.iter().map(ToString::to_string).collect();
        let plan = Plan { flags, ..Plan::new(binary, 0) };
        for name in names {
            self.instances.push(Process::instance(&plan, name, &self.addresses).await.unwrap());
        }
    }

    fn api(&self, instance: usize) -> Api {
        Api::new(&self.instances[instance].url, None).unwrap()
    }

    async fn execute(&self, sql: &'static str) {
        self.db.batch_execute(sql).await.unwrap();
    }

    async fn now(&self) -> DateTime<Utc> {
        self.db.query_one("SELECT now()", &[]).await.unwrap().get(0)
    }

    /// Oldest first.
    async fn runs(&self, job: &str, since: DateTime<Utc>) -> Vec<Run> {
        let select = "SELECT * FROM job_runs WHERE job = $1 AND started_at > $2 ORDER BY tick";
        let rows = self.db.query(select, &[&job, &since]).await.unwrap();
        rows.iter().map(|row| Run::from_row(row).unwrap()).collect()
    }

    /// Waits until so many ticks in a row have succeeded, and returns every run from now to then.
    async fn next_runs(&self, job: &str, in_a_row: usize) -> Vec<Run> {
        let since = self.now().await;
        let is_streak = |runs: &[Run]| {
            runs.iter().zip(0..).all(|(run, second)| {
                run.succeeded == Some(true) && run.tick == runs[0].tick + TimeDelta::seconds(second)
            })
        };
        until("ticks in a row", async || {
            self.runs(job, since).await.windows(in_a_row).any(is_streak)
        })
        .await;
        self.runs(job, since).await
    }

    async fn assert_a_tick_passes_with_no_run(&self) {
        // A claim that was already on its way may still land, but not one for a later tick.
        let since = self.now().await;
        until("a tick", async || self.now().await > since + TimeDelta::milliseconds(1500)).await;
        assert!(self.runs(JOB, since).await.iter().all(|run| run.tick <= since));
    }

    /// The ticks that ran more than once, and on how many instances each.
    async fn repeats(&self) -> Vec<(DateTime<Utc>, i64)> {
        let select = "SELECT tick, count(DISTINCT instance) FROM job_runs
                      GROUP BY job, tick HAVING count(*) > 1";
        let rows = self.db.query(select, &[]).await.unwrap();
        rows.iter().map(|row| (row.get(0), row.get(1))).collect()
    }
}
