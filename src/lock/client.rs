//! Waiting for a lock, on any backend.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::{
    backend::{Attempt, Backend, LockError, or_never},
    background,
    claim::{Claim, LONGEST, Lease},
    guard::Guard,
};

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
        self.try_claim(Claim { shared: true, ..Claim::new(name, lease) }, wait).await
    }

    /// Like [`Locks::try_lock`] for a claim of the caller's making, such as one with a transcript.
    pub async fn try_claim(
        &self,
        claim: Claim,
        wait: Duration,
    ) -> Result<Option<Guard>, LockError> {
        if claim.shared && !self.0.has_shared_locks() {
            return Err(LockError("only ZooKeeper has shared locks".into()));
        }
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
