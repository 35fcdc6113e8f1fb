//! What a kind of server must provide.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::claim::Claim;

/// The servers could not say who holds the lock. A lock that is simply taken is not an error.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct LockError(pub String);

/// Completes when something has happened on the server. It may never complete.
pub type Signal = BoxFuture<'static, ()>;

pub enum Attempt {
    /// `lost` is for a backend that can tell of a loss before the lease is over.
    Granted { lost: Option<Signal> },
    /// Try again after `retry_in`, or sooner if `wake` completes.
    Taken { retry_in: Duration, wake: Option<Signal> },
}

/// Sending any of these twice is the same as sending it once.
#[async_trait]
pub trait Backend: Send + Sync {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError>;

    /// Restarts the lease. False, with nothing changed, if the claim does not hold the lock.
    async fn renew(&self, claim: &Claim) -> Result<bool, LockError>;

    /// Sets the hold count; 0 releases. False, with nothing changed, if the claim does not hold
    /// the lock.
    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError>;

    /// The owner that holds the lock now.
    async fn holder(&self, name: &str) -> Result<Option<String>, LockError>;

    /// Clears up after a claim that gave up waiting.
    async fn withdraw(&self, _claim: &Claim) {}

    fn has_shared_locks(&self) -> bool {
        false
    }

    /// How much of a lease, counted from the request, the holder can rely on.
    fn trusted_part(&self, lease: Duration) -> Duration {
        lease
    }

    /// For a lock that ends with its holder's session: until when that session is sure to last.
    /// [`Backend::renew`] moves it on, and is then called under a fixed lease too.
    fn session_lasts_until(&self, _claim: &Claim) -> Option<Instant> {
        None
    }

    /// An error if the servers are of a kind that cannot keep these locks. One that does not
    /// answer is given the benefit of the doubt.
    async fn check_servers(&self) -> Result<(), LockError> {
        Ok(())
    }
}

pub(super) async fn or_never(signal: Option<Signal>) {
    match signal {
        Some(signal) => signal.await,
        None => std::future::pending().await,
    }
}

/// The delay of a backend that has no wake-ups. It is random so that waiters fall out of step.
pub(super) fn random_delay() -> Duration {
    Duration::from_millis(rand::random_range(5..=25))
}
