//! The list of strategies. The API, the command line, the page and the tests all go by it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    advisory_lock, atomic, batch, db_lock, mutex, none, optimistic, redis_gate, redis_lock,
    redis_setnx, redlock, row_lock, serializable, shared::sale::SellFn, zookeeper,
};
use crate::{
    domain::{ENGINE, by_name},
    lock::source::Source,
    shop::{LockKind, Server},
};

pub struct Strategy {
    pub name: &'static str,
    pub guard: &'static str,
    pub safety: Safety,
    /// Why it sells exactly, or why it does not, in a sentence.
    pub why: &'static str,
    pub needs: Server,
    /// Where the event's distributed lock lives, if the strategy takes one.
    pub lock: Option<LockKind>,
    pub source: &'static str,
    /// Whether other work can come between its read and its write. If not, the work comes first.
    pub has_gap: bool,
    pub sell: SellFn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Safety {
    Safe,
    /// Safe only while no holder outlives its lease.
    WithinLease,
    /// Safe only on a single instance.
    OneInstance,
    Unsafe,
}

impl Safety {
    /// Whether a sale must be exact on this many instances, as long as nothing stalls and no
    /// tickets come back.
    pub fn promises_exact(self, instances: usize) -> bool {
        match self {
            Self::Safe | Self::WithinLease => true,
            Self::OneInstance => instances == 1,
            Self::Unsafe => false,
        }
    }
}

impl Strategy {
    /// Only an instance started with `--lab` offers the others.
    pub fn is_safe(&self) -> bool {
        self.safety == Safety::Safe
    }

    /// The files behind its own: its lock's commands, or the engine's commit.
    pub fn further_sources(&self) -> &'static [Source] {
        match self.lock {
            Some(kind) => kind.sources(),
            None if self.name == ENGINE => &ENGINE_SOURCES,
            None => &[],
        }
    }

    const fn without_gap(self) -> Self {
        Self { has_gap: false, ..self }
    }

    const fn needing(self, needs: Server) -> Self {
        Self { needs, ..self }
    }

    const fn locking(self, lock: LockKind) -> Self {
        Self { lock: Some(lock), ..self.needing(lock.server()) }
    }
}

macro_rules! strategy {
    ($name:literal, $module:ident, $safety:ident, $guard:literal, $why:literal) => {
        Strategy {
            name: $name,
            guard: $guard,
            safety: Safety::$safety,
            why: $why,
            needs: Server::Postgres,
            lock: None,
            source: include_str!(concat!(stringify!($module), ".rs")),
            has_gap: true,
            sell: |sale| Box::pin($module::sell(sale)),
        }
    };
}

pub const DEFAULT: &Strategy = &strategy! { "batch", batch, Safe,
    "waiting buyers share one lock and one commit",
    "Waiting buyers are decided one after the other in memory, and share one checked commit."
}
.without_gap();

static ENGINE_SOURCES: [Source; 2] = [
    Source { path: "src/engine/round.rs", text: include_str!("../engine/round.rs") },
    Source {
        path: "migrations/0006_commit.sql",
        text: include_str!("../../migrations/0006_commit.sql"),
    },
];

pub static ALL: &[&Strategy] = &[
    &strategy! { "none", none, Unsafe,
        "none: read, check, write the new count",
        "Buyers read the same count and each write it back minus one, so sales go uncounted."
    },
    &strategy! { "mutex", mutex, OneInstance,
        "an in-process mutex per event",
        "Each instance has its own mutex, which holds back only that instance's buyers."
    },
    &strategy! { "optimistic", optimistic, Safe,
        "a version column, and retry",
        "A write lands only if the version is still the one that was read; losers start again."
    },
    &strategy! { "row-lock", row_lock, Safe,
        "SELECT ... FOR UPDATE",
        "Postgres lets one buyer at a time hold the event's row, from the read to the commit."
    },
    &strategy! { "redis-lock", redis_lock, Safe,
        "a reentrant Redis lock with a watchdog, fenced",
        "One buyer at a time holds the Redis lock, and Postgres refuses a holder that lost it."
    }
    .locking(LockKind::Redis),
    &strategy! { "atomic", atomic, Safe,
        "one conditional UPDATE",
        "The check and the decrement are one statement, so nothing can come between them."
    }
    .without_gap(),
    DEFAULT,
    &strategy! { "redis-setnx", redis_setnx, WithinLease,
        "SET NX PX and a Lua release; no watchdog, no fence",
        "One buyer at a time holds the key, unless a holder stalls for longer than its lease."
    }
    .locking(LockKind::RedisSetnx),
    &strategy! { "db-lock", db_lock, Safe,
        "a lock table with owner, hold count and expiry, fenced",
        "One buyer at a time owns the lock's row, and Postgres refuses a holder that lost it."
    }
    .locking(LockKind::Postgres),
    &strategy! { "redlock", redlock, Safe,
        "a majority of independent Redis servers, fenced",
        "Only one buyer can have a majority, and Postgres refuses a holder that lost it."
    }
    .locking(LockKind::Redlock),
    &strategy! { "zookeeper", zookeeper, Safe,
        "ephemeral sequential nodes, fenced",
        "Buyers queue in ZooKeeper, and Postgres refuses a holder that lost its place."
    }
    .locking(LockKind::Zookeeper),
    &strategy! { "advisory-lock", advisory_lock, Safe,
        "a transaction-scoped Postgres advisory lock",
        "One buyer at a time holds the advisory lock, which ends with the commit itself."
    },
    &strategy! { "serializable", serializable, Safe,
        "SERIALIZABLE, with retry",
        "Postgres aborts a transaction whose read has gone stale, and it starts again."
    },
    &strategy! { "redis-gate", redis_gate, Safe,
        "a Lua counter turns the crowd away; Postgres decides",
        "A Redis counter keeps the crowd off the row lock, and the row lock decides each sale."
    }
    .needing(Server::Redis),
];

/// Finds a strategy, also as people type it: `Row_Lock` is `row-lock`.
pub fn find(name: &str) -> Result<&'static Strategy, String> {
    by_name::find("strategy", ALL, |strategy| strategy.name, name)
}
