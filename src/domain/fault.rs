//! Why a request got no answer from the business rules. Compare [`super::Refusal`].

/// Only [`Fault::Unknown`] may have changed anything.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("no event has this id")]
    NoSuchEvent,
    #[error("{0}")]
    StrategyUnavailable(String),
    /// Postgres undid the attempt because of another one. It can be made again at once.
    #[error("another request got in the way: {0}")]
    Conflict(String),
    /// Postgres undid the attempt because the books were not as it expected. Read them first.
    #[error("{0}")]
    Unexpected(String),
    #[error("timed out waiting for {0}")]
    Busy(&'static str),
    #[error("too many requests are waiting already")]
    Overloaded,
    #[error("{0}")]
    Unavailable(String),
    /// The commit was sent and its reply never came.
    #[error("the write may or may not have been committed ({0})")]
    Unknown(String),
}

impl Fault {
    pub const BLOCKED: Self = Self::Busy("a lock in Postgres");

    /// The stable name in the API and the metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NoSuchEvent => "not_found",
            Self::StrategyUnavailable(_) => "strategy_unavailable",
            Self::Conflict(_) | Self::Unexpected(_) | Self::Busy(_) | Self::Overloaded => "busy",
            Self::Unavailable(_) => "unavailable",
            Self::Unknown(_) => "outcome_unknown",
        }
    }
}
