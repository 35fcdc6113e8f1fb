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
    /// Nobody can tell what became of the statement.
    Lost(String),
}

impl Failure {
    pub fn of_statement(error: Error) -> Self {
        let Some(said) = error.as_db_error().filter(|said| proves_rollback(said)) else {
            return Self::Lost(describe(&error));
        };
        match said.code().code() {
            // Serialization failure, deadlock.
            "40001" | "40P01" => Self::Undone(Fault::Conflict(said.message().into())),
            // A duplicate key, or one of our own checks.
            "23505" | "BX001" => Self::Undone(Fault::Unexpected(said.message().into())),
            "23514" if said.constraint().is_some_and(|name| name.starts_with("boxoffice_")) => {
                Self::Undone(Fault::Unexpected(said.message().into()))
            }
            // Lock timeout; statement timeout or cancel request.
            "55P03" | "57014" => Self::Undone(Fault::BLOCKED),
            // A former primary that is read-only now: a new connection may find the new one.
            "25006" => Self::Refused(error.into()),
            _ => Self::Undone(error.into()),
        }
    }

    pub fn of_commit(error: Error) -> Self {
        let cause = describe(&error);
        match Self::of_statement(error) {
            conflict @ Self::Undone(Fault::Conflict(_) | Fault::Unexpected(_)) => conflict,
            // A cancel request that arrives during the commit can be reported after it.
            Self::Undone(Fault::Busy(_)) => Self::Lost(cause),
            Self::Undone(fault) => Self::Refused(fault),
            other => other,
        }
    }
}

/// A FATAL error can come after the commit. So can a pooler's or a coordinator's word that it has
/// lost the server (class 08, 57P0x, 40003). Only Postgres names the routine that raised an error.
fn proves_rollback(said: &DbError) -> bool {
    let lost_server =
        ["08", "57P0", "40003"].iter().any(|code| said.code().code().starts_with(code));
    said.parsed_severity() == Some(Severity::Error) && said.routine().is_some() && !lost_server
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
