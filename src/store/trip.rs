//! One round trip to Postgres, within a time limit.

use std::{pin::pin, time::Duration};

use futures_util::future::{join, join3};
use tokio::time::timeout;
use tokio_postgres::{Error, Row};

use super::{failure::Failure, link::Link, param::Params};
use crate::domain::Fault;

/// How long the server has to act on a cancel request.
pub(super) const VERDICT_TIMEOUT: Duration = Duration::from_millis(500);

/// Makes the commit wait for the disk and the synchronous standby whatever the server is set to,
/// and lets the warning through if that wait is cut short. Only `remote_apply` is stricter.
/// It cannot call `boxoffice_durably`, which a database with only the lock table lacks.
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
pub(super) enum Trip<'a> {
    Statement(&'a str, Params<'a>),
    /// One that is sent again and again, and so is prepared where that can be done.
    Frequent(&'a str, Params<'a>),
    /// A statement with a transaction of its own around it.
    Wrapped(&'a str, Params<'a>),
    /// A frequent one, with BEGIN before it.
    First(&'a str, Params<'a>),
    /// A frequent one that makes the commit durable, with COMMIT after it.
    Last(&'a str, Params<'a>),
    Script(&'a str),
    Commit {
        is_ready: bool,
    },
}

pub(super) fn opening(statement: &str, patience: Patience) -> String {
    let (begin, more) = statement.split_once(';').unwrap_or((statement, ""));
    let level = if begin.contains("ISOLATION") { "" } else { " ISOLATION LEVEL READ COMMITTED" };
    format!("{begin}{level}; {}; {more}", patience.server_timeouts())
}

/// Cancels a trip whose reply is late. No timeout of the server's ends a wait for the standby, and
/// it does not notice a client that hangs up, so such waits would pile up there.
pub(super) async fn exchange(
    link: &Link,
    trip: Trip<'_>,
    patience: Patience,
) -> Result<Vec<Row>, Failure> {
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
    // After a failed statement, a COMMIT rolls back and reports success.
    let of_both =
        |sent: Result<Vec<Row>, Error>, committed: Result<_, Error>| match (sent, committed) {
            (Err(error), Ok(_)) => Err(of_statement(error)),
            (Err(error), Err(_)) | (Ok(_), Err(error)) => Err(of_commit(error)),
            (Ok(rows), Ok(_)) => Ok(rows),
        };
    let prepare = async |sql, params| {
        link.prepare(sql, params).await.map_err(|error| match of_statement(error) {
            Failure::Undone(fault) | Failure::Refused(fault) => Failure::Refused(fault),
            Failure::Lost(cause) | Failure::Unproven(cause) => {
                Failure::Refused(Fault::Unavailable(cause))
            }
        })
    };
    let mut rows = Vec::new();
    match trip {
        Trip::Statement(sql, params) => link.query(sql, params).await.map_err(of_statement),
        Trip::Frequent(sql, params) => {
            match link.execute(sql, prepare(sql, params).await?, params, &mut rows).await {
                Ok(()) => Ok(rows),
                Err(error) if rows.is_empty() => Err(of_statement(error)),
                // Outside a transaction, the commit comes after the rows.
                Err(error) => Err(of_commit(error)),
            }
        }
        Trip::First(sql, params) => {
            let statement = link.execute(sql, prepare(sql, params).await?, params, &mut rows);
            let (begun, sent) = join(link.script(&opening("BEGIN", patience)), statement).await;
            begun.and(sent).map(|()| rows).map_err(of_statement)
        }
        Trip::Last(sql, params) => {
            let statement = link.execute(sql, prepare(sql, params).await?, params, &mut rows);
            let (sent, committed) = join(statement, link.script("COMMIT")).await;
            of_both(sent.map(|()| rows), committed)
        }
        Trip::Wrapped(sql, params) => {
            let begin = opening("BEGIN", patience) + DURABLY;
            match join3(link.script(&begin), link.query(sql, params), link.script("COMMIT")).await {
                (Err(error), Ok(_), _) => Err(Failure::Lost(Fault::from(error).to_string())),
                (_, sent, committed) => of_both(sent, committed),
            }
        }
        Trip::Script(sql) => link.script(sql).await.map_err(of_statement),
        Trip::Commit { is_ready: true } => link.script("COMMIT").await.map_err(of_commit),
        // Here and not at BEGIN, where the SELECT would take a serializable snapshot too early.
        // It also fails in a failed transaction, whose COMMIT alone would report success.
        Trip::Commit { is_ready: false } => {
            link.script(&format!("{DURABLY}; COMMIT")).await.map_err(of_commit)
        }
    }
}
