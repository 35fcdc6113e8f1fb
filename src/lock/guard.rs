//! A held lock: its watchdog, its hold count, and its release.

use std::{sync::Arc, time::Duration};

use tokio::{
    runtime::Handle,
    sync::Mutex,
    time::{Instant, sleep, sleep_until, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Backend, Claim, Lease, LockError, Signal, background, or_never};

const RETRY_RENEWAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Released,
    /// The lock had expired or passed on. Nothing was changed.
    NotHeld,
}

/// One hold on a lock. Dropping it releases it in the background.
pub struct Guard {
    held: Arc<Held>,
    released: bool,
}

/// What the guards of one acquisition share. The watchdog stops with the last of them.
struct Held {
    backend: Arc<dyn Backend>,
    claim: Claim,
    holds: Mutex<u32>,
    lost: CancellationToken,
    watchdog: AbortOnDropHandle<()>,
    runtime: Handle,
}

impl Guard {
    pub(super) fn new(
        backend: Arc<dyn Backend>,
        claim: Claim,
        asked_at: Instant,
        loss: Option<Signal>,
    ) -> Self {
        let lost = CancellationToken::new();
        let watchdog = tokio::spawn({
            let (backend, claim, lost) = (backend.clone(), claim.clone(), lost.clone());
            async move {
                tokio::select! {
                    () = keep(&*backend, &claim, asked_at) => {}
                    () = or_never(loss) => {}
                }
                lost.cancel();
                // ZooKeeper knows no leases, so there the node has to be taken away.
                backend.withdraw(&claim).await;
            }
        });
        let watchdog = AbortOnDropHandle::new(watchdog);
        let (holds, runtime) = (Mutex::new(1), Handle::current());
        let held = Arc::new(Held { backend, claim, holds, lost, watchdog, runtime });
        Self { held, released: false }
    }

    pub fn claim(&self) -> &Claim {
        &self.held.claim
    }

    /// Completes once the lock may be someone else's. Stop the protected work then.
    pub async fn lost(&self) {
        self.held.lost.cancelled().await;
    }

    /// Whether [`Guard::lost`] has completed.
    pub fn is_lost(&self) -> bool {
        self.held.lost.is_cancelled()
    }

    /// Takes the lock once more for the same owner, or returns `None` if it has been lost.
    /// Others stay out until every guard is released.
    pub async fn reenter(&self) -> Result<Option<Self>, LockError> {
        let mut holds = self.held.holds.lock().await;
        if self.is_lost() || !self.held.backend.set_holds(&self.held.claim, *holds + 1).await? {
            return Ok(None);
        }
        *holds += 1;
        Ok(Some(Self { held: self.held.clone(), released: false }))
    }

    /// Gives this hold up. If that fails, renewal still stops, and the lock expires.
    pub async fn release(mut self) -> Result<Release, LockError> {
        self.released = true;
        // In its own task, it finishes even if the caller stops waiting.
        let release = background::spawn(self.held.clone().release_one());
        release.await.map_err(|error| LockError(error.to_string()))?
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.released {
            // The dropping thread may have no runtime of its own.
            let _entered = self.held.runtime.enter();
            background::spawn(self.held.clone().release_one());
        }
    }
}

impl Held {
    async fn release_one(self: Arc<Self>) -> Result<Release, LockError> {
        let mut holds = self.holds.lock().await;
        *holds -= 1;
        if *holds == 0 {
            self.watchdog.abort();
        }
        match self.backend.set_holds(&self.claim, *holds).await? {
            true => Ok(Release::Released),
            false => Ok(Release::NotHeld),
        }
    }
}

/// Returns when the lock can no longer be relied on. A lease counts from when it was asked for,
/// because the server started it at some unknown time after that.
async fn keep(backend: &dyn Backend, claim: &Claim, mut asked_at: Instant) {
    let lease = backend.trusted_part(claim.lease.duration());
    if let Lease::Fixed(_) = claim.lease {
        return sleep_until(asked_at + lease).await;
    }
    loop {
        sleep_until(asked_at + lease / 3).await;
        match timeout_at(asked_at + lease, renew(backend, claim)).await {
            Ok(Some(renewed_at)) => asked_at = renewed_at,
            Ok(None) | Err(_) => return,
        }
    }
}

/// Asks until the server answers. `None` if the lock is not ours any more.
async fn renew(backend: &dyn Backend, claim: &Claim) -> Option<Instant> {
    loop {
        let asked_at = Instant::now();
        match backend.renew(claim).await {
            Ok(held) => return held.then_some(asked_at),
            Err(_) => sleep(RETRY_RENEWAL).await,
        }
    }
}
