//! Postgres, the only place where stock and orders live.

mod address;
pub mod audit;
pub mod books;
mod cancel;
mod citus;
pub mod commit;
mod connection;
mod details;
mod distribute;
pub mod events;
mod failure;
pub mod feed;
pub mod halls;
pub mod jobs;
mod json;
mod link;
mod migrate;
pub mod orders;
mod param;
mod pool;
mod pooler;
mod trip;
pub mod waitlist;

pub use citus::Worker;
pub use connection::Db;
pub use distribute::{Distributed, distribute};
pub use link::connect;
pub use migrate::LOCK_TABLE_VERSION;
pub use param::{Jsonb, Param, Params, spelled};
pub use pool::Pool;
pub use tokio_postgres::Row;
pub use trip::Patience;

pub const ENGINE_CONNECTIONS: usize = 5;

/// One instance's connections. Each kind of work has its own, so that buyers who wait for a lock
/// cannot starve its holder, the shared batches, readers or the health check.
#[derive(Clone)]
pub struct Store {
    /// The one-at-a-time strategies, whose buyers wait for an event's row. On Citus, the engine.
    pub sales: Pool,
    /// The engine's lanes.
    pub batches: Pool,
    pub reads: Pool,
    /// Buyers who ask again and again for a row of the lock table.
    pub lock_waiters: Pool,
    /// Renewing and releasing those rows, jobs and the health check.
    pub control: Pool,
    /// Audits, which read every order of an event.
    pub audits: Pool,
    /// Buyers that the lab holds at a pause point.
    pub stepped: Pool,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, sale_connections: usize) -> anyhow::Result<Self> {
        let connector = link::Connector::to(url)?;
        let pool = |size, patience| Pool::to(&connector, size, patience);
        let store = Self {
            sales: pool(sale_connections, Patience::Brief)?,
            batches: pool(ENGINE_CONNECTIONS, Patience::Brief)?,
            reads: pool(3, Patience::Brief)?,
            lock_waiters: pool(2, Patience::Brief)?,
            control: pool(3, Patience::Brief)?,
            audits: pool(1, Patience::Long)?,
            stepped: pool(64, Patience::Long)?,
        };
        migrate::up_to(&store.control, i64::MAX).await?;
        Ok(store)
    }
}

/// Applies the migrations up to `version`, and returns the version that the schema then has.
pub async fn migrate(url: &str, version: i64) -> anyhow::Result<i64> {
    migrate::up_to(&Pool::new(url, 1, Patience::Brief)?, version).await
}
