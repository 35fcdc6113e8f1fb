//! One borrowed connection. Every statement ends as done, undone or unknown, and a connection
//! that is dropped part-way never carries its transaction back into the pool.
//!
//! No guarantee rests on anything that outlives a transaction, such as a `SET` or a session lock. So a
//! pooler may hand each transaction to another server connection.

use std::{pin::pin, time::Duration};

use deadpool::managed::Object;
use futures_util::future::join3;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};
use tokio_postgres::{Error, Row};

use super::{
    failure::Failure,
    link::{Connector, Link},
    param::Params,
};
use crate::domain::Fault;

/// How long the server has to act on a cancel request.
const VERDICT_TIMEOUT: Duration = Duration::from_millis(500);

/// Makes the commit wait for the disk and the synchronous standby whatever the server is set to,
/// and lets the warning through if that wait is cut short. Only `remote_apply` is stricter.
const DURABLY: &str = "
    SET LOCAL client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', true)
    WHERE current_setting('synchronous_commit') <> 'remote_apply'";

/// How long a connection's work may take. In a transaction the server enforces it too, so that a
/// frozen instance cannot keep an event's row.
#[derive(Clone, Copy)]
pub enum Patience {
    Brief,
    Long,
}

impl Patience {
    fn server_timeouts(self) -> &'static str {
        match self {
            Self::Brief => {
                "SET LOCAL idle_in_transaction_session_timeout = '2s';
                 SET LOCAL lock_timeout = '2500ms'; SET LOCAL statement_timeout = '3s'"
            }
            Self::Long => {
                "SET LOCAL idle_in_transaction_session_timeout = '10min';
                 SET LOCAL lock_timeout = '10min'; SET LOCAL statement_timeout = '10min'"
            }
        }
    }

    fn reply_timeout(self) -> Duration {
        match self {
            Self::Brief => Duration::from_secs(3),
            Self::Long => Duration::from_secs(600),
        }
    }
}

/// What goes to the server in one round trip.
#[derive(Clone, Copy)]
enum Trip<'a> {
    Statement(&'a str, Params<'a>),
    /// One that is sent again and again, and so is prepared where that can be done.
    Frequent(&'a str, Params<'a>),
    /// A statement with a transaction of its own around it.
    Wrapped(&'a str, Params<'a>),
    Script(&'a str),
    Commit {
        is_ready: bool,
    },
}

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
    /// writes, it must make the commit durable, as `DURABLY` does.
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

fn opening(statement: &str, patience: Patience) -> String {
    let (begin, more) = statement.split_once(';').unwrap_or((statement, ""));
    let level = if begin.contains("ISOLATION") { "" } else { " ISOLATION LEVEL READ COMMITTED" };
    format!("{begin}{level}; {}; {more}", patience.server_timeouts())
}

/// Cancels a trip whose reply is late. No timeout of the server's ends a wait for the standby, and
/// it does not notice a client that hangs up, so such waits would pile up there.
async fn exchange(link: &Link, trip: Trip<'_>, patience: Patience) -> Result<Vec<Row>, Failure> {
    let mut reply = pin!(travel(link, trip, patience));
    let (reply, late) = match timeout(patience.reply_timeout(), &mut reply).await {
        Ok(reply) => (Some(reply), false),
        Err(_) => {
            link.cancel();
            let verdict = timeout(VERDICT_TIMEOUT, reply).await.ok();
            if verdict.is_none() {
                link.cancel(); // the first may have arrived between two statements
            }
            (verdict, true)
        }
    };
    if let Some(warning) = link.doubt() {
        return Err(Failure::Lost(format!("Postgres: {warning}")));
    }
    match reply {
        Some(reply) if !late => reply,
        Some(Err(Failure::Undone(fault) | Failure::Refused(fault))) => Err(Failure::Refused(fault)),
        _ => Err(Failure::Lost("Postgres: no reply in time".into())),
    }
}

async fn travel(link: &Link, trip: Trip<'_>, patience: Patience) -> Result<Vec<Row>, Failure> {
    let of_statement = |error| Failure::of_statement(error, link.citus.is_there());
    let of_commit = |error| Failure::of_commit(error, link.citus.is_there());
    match trip {
        Trip::Statement(sql, params) => link.query(sql, params).await.map_err(of_statement),
        Trip::Frequent(sql, params) => {
            let prepared = link.prepare(sql, params).await;
            let prepared = prepared.map_err(|error| match of_statement(error) {
                Failure::Lost(cause) => Failure::Refused(Fault::Unavailable(cause)),
                failure => failure,
            })?;
            let mut rows = Vec::new();
            match link.execute(sql, prepared, params, &mut rows).await {
                Ok(()) => Ok(rows),
                Err(error) if rows.is_empty() => Err(of_statement(error)),
                // Outside a transaction, the commit comes after the rows.
                Err(error) => Err(of_commit(error)),
            }
        }
        Trip::Commit { is_ready: true } => link.script("COMMIT").await.map_err(of_commit),
        Trip::Script(sql) => link.script(sql).await.map_err(of_statement),
        // Here and not at BEGIN, where the SELECT would take a serializable snapshot too early.
        // It also fails in a failed transaction, whose COMMIT alone would report success.
        Trip::Commit { is_ready: false } => {
            link.script(&format!("{DURABLY}; COMMIT")).await.map_err(of_commit)
        }
        Trip::Wrapped(sql, params) => {
            let begin = opening("BEGIN", patience) + DURABLY;
            match join3(link.script(&begin), link.query(sql, params), link.script("COMMIT")).await {
                (_, Err(error), Ok(_)) => Err(of_statement(error)),
                (_, Err(error), Err(_)) => Err(of_commit(error)),
                (Ok(_), Ok(rows), committed) => committed.map(|_| rows).map_err(of_commit),
                (Err(error), Ok(_), _) => Err(Failure::Lost(Fault::from(error).to_string())),
            }
        }
    }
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
