//! One borrowed connection. Every statement ends as done, undone or unknown, and a connection
//! that is dropped part-way never carries its transaction back into the pool.
//!
//! No guarantee rests on anything that outlives a transaction, such as a `SET` or a session lock. So a
//! pooler may hand each transaction to another server connection.

use deadpool::managed::Object;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};
use tokio_postgres::{Error, Row};

use super::{
    failure::Failure,
    link::Connector,
    param::Params,
    trip::{Patience, Trip, VERDICT_TIMEOUT, exchange, opening},
};
use crate::domain::Fault;

pub struct Db {
    /// `None` once the connection has been given up.
    link: Option<Object<Connector>>,
    patience: Patience,
    in_transaction: bool,
    /// The transaction's last statement succeeded, and has made its commit durable.
    ready_to_commit: bool,
    awaiting_reply: bool,
    /// Its place in a Citus worker's quota.
    _place: Option<OwnedSemaphorePermit>,
}

impl Db {
    pub(super) fn new(link: Object<Connector>, patience: Patience) -> Self {
        Self {
            link: Some(link),
            patience,
            in_transaction: false,
            ready_to_commit: false,
            awaiting_reply: false,
            _place: None,
        }
    }

    pub(super) fn occupying(mut self, place: Option<OwnedSemaphorePermit>) -> Self {
        self._place = place;
        self
    }

    pub fn is_on_citus(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.citus.is_there())
    }

    pub fn in_transaction(&self) -> bool {
        self.in_transaction
    }

    /// Runs a statement that commits nothing a client would be told about.
    pub async fn read(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        self.send(Trip::Statement(sql, params), false).await
    }

    /// Like [`Db::read`], for a statement of every sale. Its plan is kept.
    pub async fn read_often(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        self.send(Trip::Frequent(sql, params), false).await
    }

    /// Like [`Db::read_often`], for a statement that may call `boxoffice_await_standby`.
    pub async fn read_durable(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        self.call(sql, params).await.map_err(|fault| match fault {
            Fault::Unknown(cause) => Fault::Unavailable(cause),
            fault => fault,
        })
    }

    /// Runs a write. Outside a transaction it commits at once, so a lost reply leaves it unknown.
    pub async fn write(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        match self.in_transaction {
            true => self.send(Trip::Statement(sql, params), false).await,
            false => self.send(Trip::Wrapped(sql, params), true).await,
        }
    }

    /// Like [`Db::write`], for a statement of every sale. It is sent bare and its plan is kept. If it
    /// writes, it must call `boxoffice_durably`.
    pub async fn call(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        if !self.in_transaction && self.link.as_ref().is_some_and(|link| !link.suits_bare_calls) {
            return self.write(sql, params).await;
        }
        let rows = self.send(Trip::Frequent(sql, params), !self.in_transaction).await?;
        self.ready_to_commit = !rows.is_empty();
        Ok(rows)
    }

    /// `statement` is `BEGIN` with any options, and perhaps `; SET LOCAL ...` after them. With no
    /// isolation level it is read committed, whatever the server's default is.
    pub async fn begin(&mut self, statement: &str) -> Result<(), Fault> {
        self.in_transaction = true;
        self.send(Trip::Script(&opening(statement, self.patience)), false).await.map(drop)
    }

    /// BEGIN and a statement of [`Db::read_often`]'s kind, in one round trip.
    pub async fn begin_with(&mut self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Fault> {
        self.in_transaction = true;
        self.send(Trip::First(sql, params), false).await
    }

    /// A statement of [`Db::call`]'s kind and COMMIT, in one round trip.
    pub async fn commit_with(&mut self, sql: &str, params: Params<'_>) -> Result<(), Fault> {
        self.in_transaction = false;
        self.send(Trip::Last(sql, params), true).await.map(drop)
    }

    pub async fn commit(&mut self) -> Result<(), Fault> {
        self.in_transaction = false;
        self.send(Trip::Commit { is_ready: self.ready_to_commit }, true).await.map(drop)
    }

    pub async fn rollback(&mut self) -> Result<(), Fault> {
        self.in_transaction = false;
        match self.link {
            Some(_) => self.send(Trip::Script("ROLLBACK"), false).await.map(drop),
            None => Ok(()), // hanging up has done it
        }
    }

    /// Runs statements in the open transaction, for as long as they take.
    pub(super) async fn run_script(&mut self, sql: &str) -> Result<Result<(), Error>, Fault> {
        let link = self.link.as_ref().ok_or_else(connection_lost)?;
        self.awaiting_reply = true;
        let reply = link.client.batch_execute(sql).await;
        self.awaiting_reply = false;
        Ok(reply)
    }

    async fn send(&mut self, trip: Trip<'_>, commits: bool) -> Result<Vec<Row>, Fault> {
        let link = self.link.as_mut().filter(|link| !link.client.is_closed());
        let link = link.ok_or_else(connection_lost)?;
        (self.awaiting_reply, self.ready_to_commit, link.at_rest) = (true, false, false);
        let reply = exchange(link, trip, self.patience).await;
        (self.awaiting_reply, link.last_used) = (false, Instant::now());

        let in_doubt = if commits { Fault::Unknown } else { Fault::Unavailable };
        let fault = match reply {
            Err(Failure::Refused(fault)) => fault,
            Err(Failure::Lost(cause)) => in_doubt(cause),
            Ok(rows) => {
                link.at_rest = !self.in_transaction;
                return Ok(rows);
            }
            Err(Failure::Undone(fault)) => {
                link.at_rest = !self.in_transaction;
                return Err(fault);
            }
            Err(Failure::Unproven(cause)) => {
                link.at_rest = !self.in_transaction;
                return Err(in_doubt(cause));
            }
        };
        // When one connection breaks, the idle ones have most likely broken with it.
        if let (Fault::Unknown(_) | Fault::Unavailable(_), Some(pool)) =
            (&fault, Object::pool(link))
        {
            pool.retain(|_, _| false);
        }
        drop(self.link.take().map(Object::take));
        Err(fault)
    }
}

fn connection_lost() -> Fault {
    Fault::Unavailable("Postgres: the connection was lost".into())
}

impl Drop for Db {
    fn drop(&mut self) {
        let Some(link) = self.link.take().filter(|link| !link.at_rest) else {
            return;
        };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return drop(Object::take(link));
        };
        runtime.spawn(put_away(link, self.awaiting_reply));
    }
}

/// Ends whatever a dropped [`Db`] left. Its place in the pool stays taken until then.
async fn put_away(mut link: Object<Connector>, awaiting_reply: bool) {
    if awaiting_reply {
        link.cancel();
    }
    let ended = timeout(VERDICT_TIMEOUT, link.client.batch_execute("ROLLBACK")).await;
    match (awaiting_reply, ended) {
        (false, Ok(Ok(()))) => link.at_rest = true,
        _ => drop(Object::take(link)),
    }
}
