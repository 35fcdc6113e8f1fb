//! One borrowed connection. Every statement ends as done, undone or unknown, and a connection
//! that is dropped part-way never carries its transaction back into the pool.

use deadpool::managed::Object;
use sqlx::{
    Execute, Executor, FromRow, Postgres,
    postgres::{PgDatabaseError, PgRow, PgSeverity},
};
use tokio::time::Instant;

use super::{
    Pool,
    pool::{Connector, within},
};
use crate::fault::Fault;

pub struct Db {
    /// `None` once the connection has been given up.
    link: Option<Object<Connector>>,
    pool: Pool,
    in_transaction: bool,
    awaiting_reply: bool,
}

/// Anything that sqlx can run: a query with its arguments, or plain statements.
pub trait Sql: Execute<'static, Postgres> + 'static {}
impl<T: Execute<'static, Postgres> + 'static> Sql for T {}

impl Db {
    pub(super) fn new(link: Object<Connector>, pool: Pool) -> Self {
        Self { link: Some(link), pool, in_transaction: false, awaiting_reply: false }
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Runs a statement that commits nothing a client would be told about.
    pub async fn run(&mut self, sql: impl Sql) -> Result<Vec<PgRow>, Fault> {
        self.send(sql, Fault::Unavailable).await
    }

    /// Runs a write. Outside a transaction it commits at once, so a lost reply leaves it unknown.
    pub async fn write(&mut self, sql: impl Sql) -> Result<Vec<PgRow>, Fault> {
        let if_lost = if self.in_transaction { Fault::Unavailable } else { Fault::Unknown };
        self.send(sql, if_lost).await
    }

    pub async fn all<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: impl Sql,
    ) -> Result<Vec<T>, Fault> {
        self.run(sql).await?.iter().map(|row| Ok(T::from_row(row)?)).collect()
    }

    pub async fn first<T: for<'r> FromRow<'r, PgRow>>(
        &mut self,
        sql: impl Sql,
    ) -> Result<Option<T>, Fault> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    /// `statement` is `BEGIN`, with any options.
    pub async fn begin(&mut self, statement: &'static str) -> Result<(), Fault> {
        self.in_transaction = true;
        self.run(sqlx::raw_sql(statement)).await.map(drop)
    }

    /// Call this only if every statement succeeded: Postgres accepts the COMMIT of a failed
    /// transaction and rolls it back.
    pub async fn commit(&mut self) -> Result<(), Fault> {
        self.in_transaction = false;
        self.write(sqlx::raw_sql("COMMIT")).await.map(drop)
    }

    pub async fn rollback(&mut self) -> Result<(), Fault> {
        self.in_transaction = false;
        self.run(sqlx::raw_sql("ROLLBACK")).await.map(drop)
    }

    async fn send(
        &mut self,
        sql: impl Sql,
        if_lost: fn(String) -> Fault,
    ) -> Result<Vec<PgRow>, Fault> {
        let Some(link) = &mut self.link else {
            return Err(Fault::Unavailable("Postgres: the connection was lost".into()));
        };
        let limit = self.pool.0.manager().patience.reply_timeout();
        self.awaiting_reply = true;
        let reply = within(limit, link.connection.fetch_all(sql)).await;
        self.awaiting_reply = false;
        link.last_used = Instant::now();
        reply.map_err(|error| match rejection(&error) {
            Some(fault) => fault,
            None => {
                self.close();
                self.pool.close_idle();
                if_lost(format!("Postgres: {error}"))
            }
        })
    }

    fn close(&mut self) {
        drop(self.link.take().map(Object::take));
    }
}

/// The fault, if the server itself said that it undid the statement. A FATAL error does not say
/// so: it can come after the commit.
fn rejection(error: &sqlx::Error) -> Option<Fault> {
    let error: &PgDatabaseError = error.as_database_error()?.try_downcast_ref()?;
    match error.code() {
        _ if error.severity() != PgSeverity::Error => None,
        // Serialization failure, deadlock, duplicate key.
        "40001" | "40P01" | "23505" => Some(Fault::Conflict(error.message().into())),
        // Lock timeout, statement timeout.
        "55P03" | "57014" => Some(Fault::Busy("a lock in Postgres")),
        // A former primary that is read-only now: a new connection may find the new one.
        "25006" => None,
        // A newer release has added a column, and this connection's prepared statements are stale.
        "0A000" => None,
        _ => Some(Fault::Unavailable(format!("Postgres: {error}"))),
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        Self::Unavailable(format!("Postgres: {error}"))
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if !self.in_transaction && !self.awaiting_reply {
            return;
        }
        match (tokio::runtime::Handle::try_current(), self.link.take()) {
            (Ok(runtime), Some(link)) if !self.awaiting_reply => {
                // Marked as awaiting a reply, it is closed if this task never gets to run.
                let mut db = Self::new(link, self.pool.clone());
                db.awaiting_reply = true;
                runtime.spawn(async move { db.rollback().await });
            }
            (_, link) => drop(link.map(Object::take)),
        }
    }
}
