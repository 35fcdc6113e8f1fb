//! Renews a lock, and knows until when it can be relied on.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    backend::Backend,
    claim::{Claim, Lease},
};

const RETRY: Duration = Duration::from_millis(100);

/// A lease counts from when it was asked for, because the server started it at some unknown time
/// after that.
pub fn trusted_until(backend: &dyn Backend, claim: &Claim, asked_at: Instant) -> Instant {
    let lease_end = asked_at + backend.trusted_part(claim.lease.duration());
    backend.session_lasts_until(claim).map_or(lease_end, |session_end| session_end.min(lease_end))
}

/// Moves `trust` on with each renewal, and returns when the lock can no longer be relied on.
pub async fn keep(
    backend: &dyn Backend,
    claim: &Claim,
    first_asked_at: Instant,
    trust: watch::Sender<Instant>,
) {
    let is_fixed = matches!(claim.lease, Lease::Fixed(_));
    let fixed_end = first_asked_at + backend.trusted_part(claim.lease.duration());
    let mut asked_at = first_asked_at;
    loop {
        let until = *trust.borrow();
        // Under a fixed lease there is only a session to keep, and only if it could end first.
        if is_fixed && until == fixed_end {
            return sleep_until(until).await;
        }
        sleep_until(asked_at + until.saturating_duration_since(asked_at) / 3).await;
        let Ok(Some(renewed_at)) = timeout_at(until, renew(backend, claim)).await else {
            return;
        };
        asked_at = renewed_at;
        let lease_start = if is_fixed { first_asked_at } else { renewed_at };
        trust.send_replace(trusted_until(backend, claim, lease_start));
    }
}

/// Asks until the server answers. `None` if the lock is not ours any more.
async fn renew(backend: &dyn Backend, claim: &Claim) -> Option<Instant> {
    loop {
        let asked_at = Instant::now();
        match backend.renew(claim).await {
            Ok(held) => return held.then_some(asked_at),
            Err(_) => sleep(RETRY).await,
        }
    }
}
