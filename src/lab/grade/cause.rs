//! The mistakes that a failure is put down to, and the scenario that teaches each.

use super::{story::Line, trial::Trial};

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    StockNotChecked,
    TicketsMislaid,
    CheckThenWrite,
    LostUpdate,
    GuardInOneProcess,
    UnlockBeforeCommit,
    GaveUp,
    LeaseTooShort,
    ReleasedAnothersLock,
    CheckThenRelease,
    LockOutlivesHolder,
    SoldBeforeStored,
    KeyUsedTwice,
    FoundByCrowd,
}

impl Cause {
    /// The scenario, and what went wrong.
    pub fn lesson(self) -> (&'static str, &'static str) {
        match self {
            Self::StockNotChecked => (
                "check-then-decrement",
                "No two buyers met, so a sale does not check its whole quantity against the one \
                 stock that all instances share.",
            ),
            Self::TicketsMislaid => (
                "check-then-decrement",
                "No two buyers met, so the comparison is off, or a refused purchase took tickets \
                 and did not give them back.",
            ),
            Self::CheckThenWrite => (
                "check-then-decrement",
                "Both buyers checked the stock before either sale was committed, and the write \
                 does not check again.",
            ),
            Self::LostUpdate => (
                "lost-update",
                "Both buyers read the same stock, and each wrote back a figure of its own, so one \
                 sale was lost. A transaction alone does not prevent that.",
            ),
            Self::GuardInOneProcess => (
                "mutex-two-instances",
                "Buyers are only kept apart inside one process, by a mutex or by having one \
                 thread, and each instance has its own.",
            ),
            Self::UnlockBeforeCommit => (
                "unlock-before-commit",
                "The lock is released before the sale is committed, so the next holder reads the \
                 old stock.",
            ),
            Self::GaveUp => (
                "lost-update",
                "A buyer who lost a race, or found the lock taken, was told sold out. It must \
                 wait or try again, or else get an error such as 503.",
            ),
            Self::LeaseTooShort => (
                "lease-too-short",
                "A's lock ran out while A stood still, others took it, and nothing refused A's \
                 late write.",
            ),
            Self::ReleasedAnothersLock => (
                "wrong-owner-delete",
                "A's lock had run out and B had taken it. A's release does not check the owner, \
                 so it removed B's lock, and C walked in beside B.",
            ),
            Self::CheckThenRelease => (
                "check-then-delete",
                "A's lock ran out between the check of its owner and the release. So A removed \
                 B's lock, and C walked in beside B.",
            ),
            Self::LockOutlivesHolder => (
                "crash-without-expiry",
                "What the dead buyer held is still held: a lock must expire, and within --stall.",
            ),
            Self::SoldBeforeStored => (
                "unlock-before-commit",
                "The buyer was told sold before the sale was stored, so the crash undid it.",
            ),
            Self::KeyUsedTwice => (
                "retry-after-timeout",
                "One Idempotency-Key was sent twice, and used up two tickets.",
            ),
            Self::FoundByCrowd => (
                "lost-update",
                "No single stop brought this about, so it takes several buyers at just the wrong \
                 moments.",
            ),
        }
    }
}

pub struct Failure {
    /// What was seen, such as "Sold 2 tickets of 1".
    pub symptom: String,
    pub cause: Cause,
    pub timeline: Vec<Line>,
}

impl Failure {
    /// Of a trial with a wrong answer in it. `when` ends the sentence that says which.
    pub fn new(trial: &Trial, when: &str, cause: Cause) -> Self {
        let ledger = trial.ledger();
        let seen = ledger.wrong().map(|wrong| ledger.describe(wrong)).unwrap_or_default();
        Self { symptom: format!("{seen} {when}"), cause, timeline: trial.timeline() }
    }
}

/// What a check comes to. A pass says what was tried.
pub enum Finding {
    Passed(String),
    Failed(Failure),
}
