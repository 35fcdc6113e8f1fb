//! What an error from Postgres proves.

use tokio_postgres::{
    Error,
    error::{DbError, Severity},
};

use crate::domain::Fault;

pub(super) enum Failure {
    /// The server undid the statement, and the connection is as good as before.
    Undone(Fault),
    /// Nothing was committed, and the connection is of no more use.
    Refused(Fault),
    /// A Citus coordinator failed the statement, which its worker may have committed all the same.
    /// The connection is as good as before.
    Unproven(String),
    /// Nobody can tell what became of the statement.
    Lost(String),
}

impl Failure {
    pub fn of_statement(error: Error, on_citus: bool) -> Self {
        let Some(said) = error.as_db_error().filter(|said| is_plain_error(said)) else {
            return Self::Lost(describe(&error));
        };
        match said.code().code() {
            // Serialization failure, deadlock.
            "40001" | "40P01" => Self::Undone(Fault::Conflict(said.message().into())),
            // A duplicate key, or one of our own checks.
            "23505" | "BX001" => Self::Undone(Fault::Unexpected(said.message().into())),
            "23514" if said.message().contains("boxoffice_") => {
                Self::Undone(Fault::Unexpected(said.message().into()))
            }
            // Lock timeout.
            "55P03" => Self::Undone(Fault::BLOCKED),
            // A former primary that is read-only now: a new connection may find the new one.
            "25006" => Self::Refused(error.into()),
            _ if on_citus => Self::Unproven(describe(&error)),
            // Statement timeout, or cancel request.
            "57014" => Self::Undone(Fault::BLOCKED),
            // Word of a lost server, which can come after the commit.
            code if ["08", "57P0", "40003"].iter().any(|class| code.starts_with(class)) => {
                Self::Lost(describe(&error))
            }
            _ => Self::Undone(error.into()),
        }
    }

    pub fn of_commit(error: Error, on_citus: bool) -> Self {
        let cause = describe(&error);
        match Self::of_statement(error, on_citus) {
            conflict @ Self::Undone(Fault::Conflict(_) | Fault::Unexpected(_)) => conflict,
            // A cancel request that arrives during the commit can be reported after it.
            Self::Undone(Fault::Busy(_)) => Self::Lost(cause),
            Self::Undone(fault) => Self::Refused(fault),
            other => other,
        }
    }
}

/// A FATAL error can come after the commit, and so can a pooler's. Only Postgres names the routine that
/// raised an error.
fn is_plain_error(said: &DbError) -> bool {
    said.parsed_severity() == Some(Severity::Error) && said.routine().is_some()
}

/// Leaves out the error's detail, which can quote another buyer's row.
fn describe(error: &Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(said), _) => format!("Postgres: {}", said.message()),
        (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
        (None, None) => format!("Postgres: {error}"),
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Unavailable(describe(&error))
    }
}
