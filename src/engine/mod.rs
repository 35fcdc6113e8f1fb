//! The engine: `batch`, and every other write to an event that exists.
//!
//! ```text
//! lanes:  commands wait while the last batch is being committed, and then go together
//! round:  apply(expected books, commands) -> changes; one call commits those that still hold
//! locked: for what cannot be decided on expectations: lock, read, apply, commit
//! ```
//!
//! A command that changes something is answered once that is committed. One that changes nothing is
//! answered from books that were read after it arrived. No answer rests on the cache.

mod admission;
mod buyers;
mod cache;
mod lanes;
mod locked;
mod pending;
mod per_event;
mod queues;
mod round;
mod watchers;

pub use admission::{Admission, Room};
pub use cache::{Cache, Known};
pub use lanes::Engine;
pub use pending::{Next, Pending, Reply, Results};
pub use per_event::PerEvent;
pub use round::Round;
pub use watchers::Watchers;
