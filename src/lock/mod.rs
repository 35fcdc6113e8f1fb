//! Distributed locks on Postgres, Redis, several Redis servers (Redlock) and ZooKeeper.
//!
//! ```no_run
//! use std::time::Duration;
//! use boxoffice::lock::{Lease, Locks};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let locks = Locks::redis("redis://127.0.0.1:6379")?;
//! if let Some(guard) = locks.try_lock("nightly-report", Duration::from_secs(2), Lease::default()).await? {
//!     tokio::select! {
//!         () = write_the_report() => {}
//!         () = guard.lost() => eprintln!("someone else may hold the lock now"),
//!     }
//!     guard.release().await?;
//! }
//! # Ok(()) }
//! # async fn write_the_report() {}
//! ```
//!
//! No lease protects against a holder that freezes, wakes up and carries on. If two holders at
//! once would corrupt data, the store that they write to has to refuse the late one. The fenced
//! strategies show how.
//!
//! A [`Backend`] only makes single attempts. Waiting is in [`Locks`], renewal in [`Guard`].

mod background;
mod guard;
mod postgres;
mod redis;
mod redis_link;
mod redlock;
mod setnx;
mod zookeeper;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};
use uuid::Uuid;

pub use background::settle;
pub use guard::{Guard, Release};
pub use redis_link::RedisLink;

use crate::fault::Fault;

/// About 24 days, which every backend can hold. Longer leases and waits are cut to it.
const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

/// The servers could not say who holds the lock. A lock that is simply taken is not an error.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct LockError(pub String);

impl From<LockError> for Fault {
    fn from(error: LockError) -> Self {
        Self::Unavailable(error.0)
    }
}

/// How long a lock outlives a holder that stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lease {
    /// A watchdog renews the lock at a third of this time, for as long as the guard lives.
    Renewed(Duration),
    /// The lock ends after this time, whatever its holder is doing.
    Fixed(Duration),
}

impl Default for Lease {
    fn default() -> Self {
        Self::Renewed(Duration::from_secs(30))
    }
}

impl Lease {
    pub fn duration(self) -> Duration {
        let (Self::Renewed(duration) | Self::Fixed(duration)) = self;
        duration.clamp(Duration::from_millis(1), LONGEST)
    }
}

/// One acquisition, from its first attempt to its release.
#[derive(Clone, Debug)]
pub struct Claim {
    pub name: String,
    /// Unique to this acquisition. Never a thread, a task or a host, which get reused.
    pub owner: String,
    pub lease: Lease,
    pub shared: bool,
}

impl Claim {
    pub fn new(name: &str, lease: Lease) -> Self {
        Self { name: name.into(), owner: Uuid::new_v4().simple().to_string(), lease, shared: false }
    }

    fn lease_ms(&self) -> i64 {
        self.lease.duration().as_millis() as i64
    }
}

/// Completes when something has happened on the server. It may never complete.
pub type Signal = BoxFuture<'static, ()>;

pub enum Attempt {
    /// `lost` is for a backend that can tell of a loss before the lease is over.
    Granted { lost: Option<Signal> },
    /// Try again after `retry_in`, or sooner if `wake` completes.
    Taken { retry_in: Duration, wake: Option<Signal> },
}

/// What a kind of server must provide. Sending any of these twice is the same as sending it once.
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
}

/// The locks of one backend. Cloning is cheap, and clones share their connections.
#[derive(Clone)]
pub struct Locks(Arc<dyn Backend>);

impl Locks {
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self(Arc::new(backend))
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.0
    }

    /// Takes the lock, or returns `None` if it is still taken after `wait`. A `wait` of zero is
    /// one attempt. Dropping the future at any point leaves nothing held.
    pub async fn try_lock(
        &self,
        name: &str,
        wait: Duration,
        lease: Lease,
    ) -> Result<Option<Guard>, LockError> {
        self.try_claim(Claim::new(name, lease), wait).await
    }

    /// Like [`Locks::try_lock`] for a reader: it excludes writers, but no other reader.
    pub async fn try_lock_shared(
        &self,
        name: &str,
        wait: Duration,
        lease: Lease,
    ) -> Result<Option<Guard>, LockError> {
        if !self.0.has_shared_locks() {
            return Err(LockError("only ZooKeeper has shared locks".into()));
        }
        self.try_claim(Claim { shared: true, ..Claim::new(name, lease) }, wait).await
    }

    async fn try_claim(&self, claim: Claim, wait: Duration) -> Result<Option<Guard>, LockError> {
        // In a task of its own, an attempt is never cut off with its command in flight. If the
        // caller has gone by the time it succeeds, the unsent guard is dropped, and so released.
        let (mut caller, result) = oneshot::channel();
        let backend = self.0.clone();
        let deadline = Instant::now() + wait.min(LONGEST);
        background::spawn(async move {
            let outcome = contend(&backend, &claim, deadline, &mut caller).await;
            let failed = outcome.is_err();
            if let Ok(None) = outcome {
                backend.withdraw(&claim).await;
            }
            drop(caller.send(outcome));
            if failed {
                take_back(&*backend, &claim).await;
            }
        });
        result.await.map_err(|_| LockError("the runtime is shutting down".into()))?
    }
}

async fn contend<T>(
    backend: &Arc<dyn Backend>,
    claim: &Claim,
    deadline: Instant,
    caller: &mut oneshot::Sender<T>,
) -> Result<Option<Guard>, LockError> {
    loop {
        let asked_at = Instant::now();
        let (retry_in, wake) = match backend.acquire(claim).await? {
            Attempt::Granted { lost } => {
                return Ok(Some(Guard::new(backend.clone(), claim.clone(), asked_at, lost)));
            }
            Attempt::Taken { .. } if Instant::now() >= deadline => return Ok(None),
            Attempt::Taken { retry_in, wake } => (retry_in, wake),
        };
        // A wake-up is only a hint and can be missed, so the wait is capped too.
        tokio::select! {
            _ = timeout_at(deadline.min(Instant::now() + retry_in), or_never(wake)) => {}
            () = caller.closed() => return Ok(None),
        }
    }
}

/// An attempt that got no answer may still have taken the lock. After a lease it has expired.
async fn take_back(backend: &dyn Backend, claim: &Claim) {
    let expiry = Instant::now() + claim.lease.duration();
    let mut pause = Duration::from_millis(500);
    while backend.set_holds(claim, 0).await.is_err() && Instant::now() + pause < expiry {
        sleep(pause).await;
        pause *= 2;
    }
}

async fn or_never(signal: Option<Signal>) {
    match signal {
        Some(signal) => signal.await,
        None => std::future::pending().await,
    }
}

/// The delay of a backend that has no wake-ups. It is random so that waiters fall out of step.
fn random_delay() -> Duration {
    Duration::from_millis(rand::random_range(5..=25))
}
