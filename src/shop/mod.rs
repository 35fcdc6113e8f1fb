//! What the sales and jobs of one instance share: its servers, its metrics and its engine.

mod backends;
mod metrics;
mod parts;

pub use backends::{Addresses, Backends, LEASE, LOCK_TIMEOUT, LockKind, Server};
pub use metrics::Metrics;
pub use parts::Shop;
