//! The servers that an instance talks to. Only Postgres is required.

use std::time::Duration;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::{
    domain::Fault,
    lock::{
        Lease, LockError, Locks, RedisLink,
        source::{self, Source},
    },
    store::Store,
};

/// Short, so that a dead holder stops sales and jobs only briefly.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
pub const LEASE: Lease = Lease::Renewed(LOCK_TIMEOUT);

/// No `Debug`: the URLs hold passwords.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Servers")]
pub struct Addresses {
    /// Postgres, as postgres://user:password@host:5432/database
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: Option<String>,
    /// Redis, as redis://:password@host:6379 (rediss:// for TLS)
    #[arg(long, env = "REDIS_URL", hide_env_values = true, value_name = "URL")]
    pub redis_url: Option<String>,
    /// Independent Redis servers for Redlock, separated by commas
    #[arg(long, env = "REDLOCK_URLS", hide_env_values = true, value_name = "URLS")]
    pub redlock_urls: Option<String>,
    /// ZooKeeper, as host:port,host:port
    #[arg(long, env = "ZOOKEEPER_URL", value_name = "HOSTS")]
    pub zookeeper_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Postgres,
    Redis,
    Redlock,
    ZooKeeper,
}

impl Server {
    pub fn variable(self) -> &'static str {
        match self {
            Self::Postgres => "DATABASE_URL",
            Self::Redis => "REDIS_URL",
            Self::Redlock => "REDLOCK_URLS",
            Self::ZooKeeper => "ZOOKEEPER_URL",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum LockKind {
    #[value(alias = "db-lock")]
    Postgres,
    #[value(alias = "redis-lock")]
    Redis,
    RedisSetnx,
    Redlock,
    Zookeeper,
}

impl LockKind {
    pub const fn server(self) -> Server {
        match self {
            Self::Postgres => Server::Postgres,
            Self::Redis | Self::RedisSetnx => Server::Redis,
            Self::Redlock => Server::Redlock,
            Self::Zookeeper => Server::ZooKeeper,
        }
    }

    /// The files that hold this lock's own commands.
    pub const fn sources(self) -> &'static [Source] {
        match self {
            Self::Postgres => &[source::POSTGRES],
            Self::Redis => &[source::REDIS],
            Self::RedisSetnx => &[source::SETNX],
            Self::Redlock => &[source::REDIS, source::REDLOCK],
            Self::Zookeeper => &[source::ZOOKEEPER],
        }
    }
}

impl Addresses {
    /// An empty value counts as unset.
    pub fn get(&self, server: Server) -> Option<&str> {
        let address = match server {
            Server::Postgres => &self.database_url,
            Server::Redis => &self.redis_url,
            Server::Redlock => &self.redlock_urls,
            Server::ZooKeeper => &self.zookeeper_url,
        };
        address.as_deref().map(str::trim).filter(|address| !address.is_empty())
    }

    pub fn require(&self, server: Server) -> anyhow::Result<&str> {
        self.get(server).with_context(|| {
            format!(
                "{} is not set: point it at a server (`boxoffice up` needs none)",
                server.variable()
            )
        })
    }

    /// `timeout` is for ZooKeeper, where it belongs to the session and not to each lock.
    pub async fn locks(&self, kind: LockKind, timeout: Duration) -> anyhow::Result<Locks> {
        let address = self.require(kind.server())?;
        let locks = match kind {
            LockKind::Postgres => return Locks::postgres(address).await,
            LockKind::Redis => Locks::redis(address),
            LockKind::RedisSetnx => Locks::redis_setnx(address),
            LockKind::Redlock => {
                Locks::redlock(&address.split(',').map(String::from).collect::<Vec<_>>())
            }
            LockKind::Zookeeper => Ok(Locks::zookeeper(address, timeout)),
        };
        let locks = locks.context(kind.server().variable())?;
        locks.backend().check_servers().await.context(kind.server().variable())?;
        Ok(locks)
    }
}

pub struct Backends {
    pub store: Store,
    redis: Option<RedisLink>,
    locks: Vec<(LockKind, Locks)>,
}

impl Backends {
    /// Postgres must be up. The others are connected to when they are first used.
    pub async fn open(addresses: &Addresses, sale_connections: usize) -> anyhow::Result<Self> {
        let store = Store::open(addresses.require(Server::Postgres)?, sale_connections).await?;
        let mut locks = vec![(
            LockKind::Postgres,
            Locks::lock_table(store.lock_waiters.clone(), store.control.clone()),
        )];
        for kind in [LockKind::Redis, LockKind::RedisSetnx, LockKind::Redlock, LockKind::Zookeeper]
        {
            if addresses.get(kind.server()).is_some() {
                locks.push((kind, addresses.locks(kind, LOCK_TIMEOUT).await?));
            }
        }
        let redis = addresses.get(Server::Redis).map(RedisLink::new).transpose()?;
        Ok(Self { store, redis, locks })
    }

    pub fn has(&self, server: Server) -> bool {
        self.locks.iter().any(|(kind, _)| kind.server() == server)
    }

    pub fn locks(&self, kind: LockKind) -> Result<&Locks, Fault> {
        let found = self.locks.iter().find(|(configured, _)| *configured == kind);
        found.map(|(_, locks)| locks).ok_or_else(|| not_configured(kind.server()))
    }

    /// Like [`Backends::locks`], but not on the connections that waiting buyers use.
    pub fn job_locks(&self, kind: LockKind) -> Result<Locks, Fault> {
        let control = &self.store.control;
        match kind {
            LockKind::Postgres => Ok(Locks::lock_table(control.clone(), control.clone())),
            _ => self.locks(kind).cloned(),
        }
    }

    pub fn redis(&self) -> Result<&RedisLink, Fault> {
        self.redis.as_ref().ok_or_else(|| not_configured(Server::Redis))
    }
}

impl From<LockError> for Fault {
    fn from(error: LockError) -> Self {
        Self::Unavailable(error.0)
    }
}

fn not_configured(server: Server) -> Fault {
    Fault::StrategyUnavailable(format!("{} is not set on this instance", server.variable()))
}
