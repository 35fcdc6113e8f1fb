//! Throwaway clusters of real servers: on free loopback ports, with random passwords and Postgres's
//! default durability. Dropping a server stops it and removes its files. Server addresses in the
//! environment are never used.

mod postgres;
mod process;
mod programs;
mod servers;

use std::path::PathBuf;

use futures_util::future::{OptionFuture, try_join_all};

pub use nix::sys::signal::Signal;
pub use process::{Process, clean_command};
pub use programs::{missing, postgres_program};

use super::api::Api;
use crate::{
    backends::{Addresses, Server},
    http::Tokens,
    strategy::Strategy,
};

pub const REDLOCK_SERVERS: usize = 5;

/// What to start.
#[derive(Clone)]
pub struct Plan {
    /// The `boxoffice` program that the instances run.
    pub binary: PathBuf,
    pub instances: usize,
    /// Postgres is started in any case.
    pub servers: Vec<Server>,
    /// Where Postgres keeps its data, if that is to outlive the cluster.
    pub data_dir: Option<PathBuf>,
    /// For `boxoffice serve`.
    pub flags: Vec<String>,
    pub tokens: Tokens,
}

impl Plan {
    /// Lab instances, with Postgres alone.
    pub fn new(binary: impl Into<PathBuf>, instances: usize) -> Self {
        let flags = vec!["--lab".into()];
        Self {
            binary: binary.into(),
            instances,
            servers: Vec::new(),
            data_dir: None,
            flags,
            tokens: Tokens::default(),
        }
    }

    /// Adds the servers that these strategies need.
    pub fn serving(mut self, strategies: &[&Strategy]) -> Self {
        self.servers.extend(strategies.iter().map(|strategy| strategy.needs));
        self
    }
}

pub struct Cluster {
    // Fields are dropped in this order, so the instances stop before their servers.
    pub instances: Vec<Process>,
    pub postgres: Process,
    pub redis: Option<Process>,
    pub redlock: Vec<Process>,
    pub zookeeper: Option<Process>,
    pub plan: Plan,
}

impl Cluster {
    /// Returns once everything answers.
    pub async fn start(plan: Plan) -> anyhow::Result<Self> {
        let wants = |server| plan.servers.contains(&server);
        let redlock_servers = if wants(Server::Redlock) { REDLOCK_SERVERS } else { 0 };
        let (postgres, redis, redlock, zookeeper) = tokio::try_join!(
            Process::postgres(plan.data_dir.as_deref()),
            async {
                OptionFuture::from(wants(Server::Redis).then(|| Process::redis("")))
                    .await
                    .transpose()
            },
            try_join_all((0..redlock_servers).map(|_| Process::redis(""))),
            async {
                OptionFuture::from(wants(Server::ZooKeeper).then(Process::zookeeper))
                    .await
                    .transpose()
            },
        )?;
        let mut cluster = Self { instances: Vec::new(), postgres, redis, redlock, zookeeper, plan };
        let addresses = cluster.addresses();
        let names: Vec<String> =
            (1..=cluster.plan.instances).map(|number| format!("instance-{number}")).collect();
        cluster.instances = try_join_all(
            names.iter().map(|name| Process::instance(&cluster.plan, name, &addresses)),
        )
        .await?;
        Ok(cluster)
    }

    pub fn addresses(&self) -> Addresses {
        Addresses {
            database_url: Some(self.postgres.url.clone()),
            redis_url: self.redis.as_ref().map(|redis| redis.url.clone()),
            redlock_urls: Some(
                self.redlock.iter().map(|redis| &*redis.url).collect::<Vec<_>>().join(","),
            ),
            zookeeper_url: self.zookeeper.as_ref().map(|zookeeper| zookeeper.url.clone()),
        }
    }

    /// A client for each instance, with the admin token if there is one.
    pub fn apis(&self) -> anyhow::Result<Vec<Api>> {
        self.instances
            .iter()
            .map(|instance| Api::new(&instance.url, self.plan.tokens.admin()))
            .collect()
    }
}
