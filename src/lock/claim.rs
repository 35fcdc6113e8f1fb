//! What is asked for: a lock's name, an owner and a lease.

use std::time::Duration;

use uuid::Uuid;

use super::transcript::{Sent, Transcript};

/// About 24 days, which every backend can hold. Longer leases and waits are cut to it.
pub(super) const LONGEST: Duration = Duration::from_millis(i32::MAX as u64);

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
    /// Gets the commands of every attempt and of the release, but not the watchdog's.
    pub transcript: Option<Transcript>,
}

impl Claim {
    pub fn new(name: &str, lease: Lease) -> Self {
        let owner = Uuid::new_v4().simple().to_string();
        Self { name: name.into(), owner, lease, shared: false, transcript: None }
    }

    /// A backend calls this just before it sends a command.
    pub fn record(&self, sent: impl FnOnce() -> Sent) {
        if let Some(transcript) = &self.transcript {
            transcript.push(sent());
        }
    }

    pub(super) fn unrecorded(&self) -> Self {
        Self { transcript: None, ..self.clone() }
    }

    pub(super) fn lease_ms(&self) -> i64 {
        self.lease.duration().as_millis() as i64
    }
}
