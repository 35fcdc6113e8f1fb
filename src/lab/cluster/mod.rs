//! Throwaway clusters of real servers: on free loopback ports, with random passwords and Postgres's
//! default durability. Dropping a server stops it and removes its files. Server addresses in the
//! environment are never used.

mod citus;
mod ensemble;
mod home;
mod pgbouncer;
mod plan;
mod postgres;
mod process;
mod programs;
mod servers;
mod standby;
mod user_command;
mod zookeeper;

use futures_util::future::try_join_all;
use parking_lot::Mutex;

pub use ensemble::Ensemble;
pub use nix::sys::signal::Signal;
pub use pgbouncer::Pooling;
pub use plan::Plan;
pub use postgres::client;
pub use process::{Process, clean_command};
pub use programs::{missing, postgres_program};
pub use user_command::{ProcessGroup, UserCommand};

use super::api::Api;
use crate::{
    shop::{Addresses, Server},
    store,
};

pub const REDLOCK_SERVERS: usize = 5;

pub struct Cluster {
    // Fields are dropped in this order, so the instances stop before their servers.
    pub instances: Vec<Process>,
    /// On Citus, the coordinator.
    pub postgres: Process,
    pub workers: Vec<Process>,
    pub redis: Option<Process>,
    pub redlock: Vec<Process>,
    pub zookeeper: Option<Process>,
    /// In place of `zookeeper`, if the plan asks for it.
    pub ensemble: Option<Ensemble>,
    pub plan: Plan,
    failures: Vec<(Server, String)>,
}

impl Cluster {
    /// Returns once everything answers.
    pub async fn start(plan: Plan) -> anyhow::Result<Self> {
        let start = Starter { plan: &plan, failures: Mutex::default() };
        let ((postgres, workers), redis, redlock, zookeeper) = tokio::try_join!(
            start.database(),
            start.if_wanted(Server::Redis, async { Process::redis("").await.map(Some) }),
            start.if_wanted(
                Server::Redlock,
                try_join_all((0..REDLOCK_SERVERS).map(|_| Process::redis("")))
            ),
            start.if_wanted(Server::ZooKeeper, async {
                Ok(match plan.ensemble {
                    true => (None, Some(Ensemble::start().await?)),
                    false => (Some(Process::zookeeper().await?), None),
                })
            }),
        )?;
        let ((zookeeper, ensemble), failures) = (zookeeper, start.failures.into_inner());
        let instances = Vec::new();
        let mut cluster = Self {
            instances,
            postgres,
            workers,
            redis,
            redlock,
            zookeeper,
            ensemble,
            plan,
            failures,
        };
        let addresses = cluster.addresses();
        let names: Vec<String> =
            (1..=cluster.plan.instances).map(|number| format!("instance-{number}")).collect();
        cluster.instances = try_join_all(
            names.iter().map(|name| Process::instance(&cluster.plan, name, &addresses)),
        )
        .await?;
        Ok(cluster)
    }

    /// Why an optional server is not there.
    pub fn failure(&self, server: Server) -> Option<&str> {
        self.failures.iter().find(|(failed, _)| *failed == server).map(|(_, cause)| cause.as_str())
    }

    pub fn addresses(&self) -> Addresses {
        Addresses {
            database_url: Some(self.postgres.url.clone()),
            redis_url: self.redis.as_ref().map(|redis| redis.url.clone()),
            redlock_urls: Some(
                self.redlock.iter().map(|redis| &*redis.url).collect::<Vec<_>>().join(","),
            ),
            zookeeper_url: self
                .zookeeper
                .as_ref()
                .map(|zookeeper| zookeeper.url.clone())
                .or(self.ensemble.as_ref().map(Ensemble::url)),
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

struct Starter<'a> {
    plan: &'a Plan,
    failures: Mutex<Vec<(Server, String)>>,
}

impl Starter<'_> {
    async fn database(&self) -> anyhow::Result<(Process, Vec<Process>)> {
        if !self.plan.citus {
            return Ok((Process::postgres(self.plan.data_dir.as_deref()).await?, Vec::new()));
        }
        let (coordinator, workers) = Process::citus().await?;
        store::distribute(&coordinator.url).await?;
        Ok((coordinator, workers))
    }

    /// Gives nothing for a server that is not in the plan, or that is optional and fails.
    async fn if_wanted<T: Default>(
        &self,
        server: Server,
        start: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        if !self.plan.servers.contains(&server) {
            return Ok(T::default());
        }
        match start.await {
            Err(error) if self.plan.optional => {
                self.failures.lock().push((server, format!("{error:#}")));
                Ok(T::default())
            }
            started => started,
        }
    }
}
