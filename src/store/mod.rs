//! Postgres, the only place where stock and orders live.

mod connection;
pub mod events;
pub mod jobs;
pub mod orders;
mod pool;
pub mod sale;

use anyhow::Context;

pub use connection::Db;
pub use pool::{Patience, Pool};

/// One instance's connections. Each kind of work has its own, so that buyers who wait for a lock
/// cannot starve its holder, the shared batches, readers or the health check.
#[derive(Clone)]
pub struct Store {
    /// Work on one event, which may wait for that event's row.
    pub sales: Pool,
    /// Batches over many events, which never wait long.
    pub batches: Pool,
    pub reads: Pool,
    /// The lock table, job claims and the health check.
    pub control: Pool,
    /// Audits, which read every order of an event.
    pub audits: Pool,
    /// Buyers that the lab holds at a pause point.
    pub stepped: Pool,
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, sale_connections: usize) -> anyhow::Result<Self> {
        migrate(url, i64::MAX).await?;
        Ok(Self {
            sales: Pool::new(url, sale_connections, Patience::Brief)?,
            batches: Pool::new(url, 4, Patience::Brief)?,
            reads: Pool::new(url, 3, Patience::Brief)?,
            control: Pool::new(url, 3, Patience::Brief)?,
            audits: Pool::new(url, 1, Patience::Long)?,
            stepped: Pool::new(url, 8, Patience::Long)?,
        })
    }
}

/// Applies the migrations up to `version`. Instances that start together take turns on a lock.
pub async fn migrate(url: &str, version: i64) -> anyhow::Result<()> {
    let mut connection = pool::connect(&pool::parse(url)?).await.map_err(|error| {
        match error.as_database_error() {
            Some(refusal) => {
                anyhow::anyhow!("Postgres refused DATABASE_URL: {}", refusal.message())
            }
            None => anyhow::Error::new(error).context(
                "cannot reach Postgres: check that it runs, and that DATABASE_URL is right",
            ),
        }
    })?;
    let mut migrator = sqlx::migrate!();
    // In a rolling restart, the old release meets the migrations of the new one.
    migrator.set_ignore_missing(true);
    migrator
        .run_direct(Some(version), &mut connection, false)
        .await
        .context("cannot migrate the database")?;
    Ok(sqlx::Connection::close(connection).await?)
}
