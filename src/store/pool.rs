//! A pool that costs no round trip on a busy connection, and whose every wait is bounded.
//!
//! sqlx's own pool pings on acquire and on release, and the second ping has no timeout.

use std::{io, time::Duration};

use anyhow::Context;
use deadpool::managed::{self, Metrics, PoolError, QueueMode, RecycleError, RecycleResult};
use sqlx::{Connection, PgConnection, postgres::PgConnectOptions};
use tokio::time::{Instant, timeout, timeout_at};

use super::Db;
use crate::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_millis(500);
const PING_AFTER_IDLE: Duration = Duration::from_millis(100);
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(5);

/// A prepared plan outlives the statistics it was made from: one made while `orders` was nearly
/// empty would scan or sort the table through the whole sale. Every query here has an index, and
/// these settings hold the planner to it. The last statement overrides a server that is set to
/// acknowledge commits before they are on disk, now or by a later reload.
const SETTINGS: &str = "
    SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_sort = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_memoize = off;
    SET max_parallel_workers_per_gather = 0;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') IN ('off', 'on')";

/// How long a connection's work may take. The server enforces it too, so that a frozen instance
/// cannot keep an event's row.
#[derive(Clone, Copy)]
pub enum Patience {
    Brief,
    Long,
}

impl Patience {
    fn server_timeouts(self) -> &'static str {
        match self {
            Self::Brief => {
                "SET idle_in_transaction_session_timeout = '2s';
                 SET lock_timeout = '2500ms'; SET statement_timeout = '3s'"
            }
            Self::Long => {
                "SET idle_in_transaction_session_timeout = '10min';
                 SET lock_timeout = '10min'; SET statement_timeout = '10min'"
            }
        }
    }

    /// Just past the server's own limit, so that it only ends waits on a silent network.
    pub(super) fn reply_timeout(self) -> Duration {
        match self {
            Self::Brief => Duration::from_millis(3500),
            Self::Long => Duration::from_secs(601),
        }
    }
}

#[derive(Clone)]
pub struct Pool(pub(super) managed::Pool<Connector>);

impl Pool {
    /// Connections are opened as they are needed.
    pub fn new(url: &str, size: usize, patience: Patience) -> anyhow::Result<Self> {
        let connector = Connector { options: parse(url)?, patience };
        Ok(Self(
            managed::Pool::builder(connector).max_size(size).queue_mode(QueueMode::Lifo).build()?,
        ))
    }

    pub async fn get(&self) -> Result<Db, Fault> {
        self.get_by(Instant::now() + WAIT_FOR_CONNECTION).await
    }

    pub async fn get_by(&self, deadline: Instant) -> Result<Db, Fault> {
        match timeout_at(deadline, self.0.get()).await {
            Ok(Ok(link)) => Ok(Db::new(link, self.clone())),
            Ok(Err(PoolError::Backend(error))) => {
                Err(Fault::Unavailable(format!("Postgres: {error}")))
            }
            Ok(Err(error)) => Err(Fault::Unavailable(format!("Postgres: {error}"))),
            Err(_) => Err(Fault::Busy("a Postgres connection")),
        }
    }

    /// When one connection breaks, the idle ones have most likely broken with it.
    pub(super) fn close_idle(&self) {
        self.0.retain(|_, _| false);
    }
}

pub(super) struct Link {
    pub connection: PgConnection,
    pub last_used: Instant,
}

pub(super) struct Connector {
    options: PgConnectOptions,
    pub patience: Patience,
}

impl managed::Manager for Connector {
    type Type = Link;
    type Error = sqlx::Error;

    async fn create(&self) -> sqlx::Result<Link> {
        let mut connection = connect(&self.options).await?;
        for settings in [SETTINGS, self.patience.server_timeouts()] {
            within(CONNECT_TIMEOUT, sqlx::raw_sql(settings).execute(&mut connection)).await?;
        }
        Ok(Link { connection, last_used: Instant::now() })
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> RecycleResult<sqlx::Error> {
        if link.last_used.elapsed() < PING_AFTER_IDLE {
            return Ok(());
        }
        within(PING_TIMEOUT, link.connection.ping()).await.map_err(RecycleError::Backend)
    }
}

pub(super) fn parse(url: &str) -> anyhow::Result<PgConnectOptions> {
    const EXPECTED: &str =
        "DATABASE_URL must look like postgres://user:password@host:5432/database";
    anyhow::ensure!(url.starts_with("postgres://") || url.starts_with("postgresql://"), EXPECTED);
    let options: PgConnectOptions = url.parse().context(EXPECTED)?;
    let name = options.get_application_name().unwrap_or("boxoffice").to_owned();
    Ok(sqlx::ConnectOptions::disable_statement_logging(options.application_name(&name)))
}

pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    // Boxed, or its TLS state would make the future of every sale 13 kB larger.
    within(CONNECT_TIMEOUT, Box::pin(PgConnection::connect_with(options))).await
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    timeout(limit, work)
        .await
        .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "no reply in time"))?
}
