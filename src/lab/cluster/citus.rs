//! A Citus coordinator and its workers, where the extension is installed.

use anyhow::Context;
use futures_util::future::try_join_all;

use super::{
    postgres::{Setup, client, new_password},
    process::Process,
};

const WORKERS: usize = 2;

const FLAGS: &[&str] = &[
    "-cshared_preload_libraries=citus",
    "-cwal_level=logical", // for moving a shard while it is written to
    "-ccitus.node_conninfo=sslmode=disable",
    "-ccitus.shard_count=8",
    "-ccitus.recover_2pc_interval=1s",
];

impl Process {
    /// A coordinator, and its workers. The database is still empty.
    pub async fn citus() -> anyhow::Result<(Self, Vec<Self>)> {
        let password = new_password();
        let (coordinator, workers) = tokio::try_join!(
            Self::citus_node("the coordinator", &password),
            try_join_all((0..WORKERS).map(|_| Self::citus_node("a worker", &password))),
        )?;
        let name_itself =
            format!("SELECT citus_set_coordinator_host('127.0.0.1', {})", coordinator.port());
        client(&coordinator.url).await?.batch_execute(&name_itself).await?;
        for worker in &workers {
            coordinator.enlist(worker).await?;
        }
        Ok((coordinator, workers))
    }

    /// Starts another worker for this coordinator. It has no shards until a rebalance.
    pub async fn add_worker(&self) -> anyhow::Result<Self> {
        let url = url::Url::parse(&self.url)?;
        let worker = Self::citus_node("a worker", url.password().unwrap_or_default()).await?;
        self.enlist(&worker).await?;
        Ok(worker)
    }

    async fn enlist(&self, worker: &Self) -> anyhow::Result<()> {
        let add = format!("SELECT citus_add_node('127.0.0.1', {})", worker.port());
        Ok(client(&self.url).await?.batch_execute(&add).await?)
    }

    async fn citus_node(name: &str, password: &str) -> anyhow::Result<Self> {
        let node = Self::postgres_as(&Setup { name, data_dir: None, password, flags: FLAGS }).await;
        let node = node.context("cannot start Citus, which must be installed in this Postgres")?;
        let db = client(&node.url).await?;
        db.batch_execute("CREATE EXTENSION citus").await?;
        let log_in = "INSERT INTO pg_dist_authinfo VALUES (0, current_user, 'password=' || $1)";
        db.execute(log_in, &[&password]).await?;
        Ok(node)
    }
}
