//! A held lock: its watchdog, its hold count, and its release.

use std::{sync::Arc, time::Duration};

use tokio::{
    runtime::Handle,
    sync::{Mutex, watch},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    backend::{Backend, LockError, Signal, or_never},
    background,
    claim::{Claim, Lease},
    watchdog,
};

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
    trusted_until: watch::Receiver<Instant>,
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
        let (trust, trusted_until) =
            watch::channel(watchdog::trusted_until(&*backend, &claim, asked_at));
        let watchdog = tokio::spawn({
            let (backend, claim, lost) = (backend.clone(), claim.unrecorded(), lost.clone());
            async move {
                tokio::select! {
                    () = watchdog::keep(&*backend, &claim, asked_at, trust) => {}
                    () = or_never(loss) => {}
                }
                lost.cancel();
                // ZooKeeper knows no leases, so there the node has to be taken away.
                backend.withdraw(&claim).await;
            }
        });
        let watchdog = AbortOnDropHandle::new(watchdog);
        let (holds, runtime) = (Mutex::new(1), Handle::current());
        let held = Arc::new(Held { backend, claim, holds, lost, trusted_until, watchdog, runtime });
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

    /// How long the lock is sure to last if no renewal gets through.
    pub fn time_left(&self) -> Duration {
        match self.is_lost() {
            true => Duration::ZERO,
            false => self.held.trusted_until.borrow().saturating_duration_since(Instant::now()),
        }
    }

    /// Like [`Guard::lost`], but `notice` before the time runs out: for work that needs that long
    /// to stop.
    pub async fn about_to_be_lost(&self, notice: Duration) {
        while self.time_left() > notice {
            tokio::select! {
                () = self.lost() => {}
                () = sleep(self.time_left().saturating_sub(notice)) => {}
            }
        }
    }

    /// Asks the servers whether the lock is still held, and so has been all along. A key or a row
    /// that was deleted would otherwise only show at the next renewal.
    pub async fn confirm(&self) -> Result<bool, LockError> {
        let Held { backend, claim, holds, lost, .. } = &*self.held;
        let is_held = match claim.lease {
            Lease::Renewed(_) => backend.renew(claim).await?,
            Lease::Fixed(_) => backend.set_holds(claim, *holds.lock().await).await?,
        };
        if !is_held {
            lost.cancel();
        }
        Ok(is_held)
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
