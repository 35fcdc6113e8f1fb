//! The strategies, a file each. All of them read, decide and write. They differ in what guards
//! the gap between the read and the write.
//!
//! The safe ones are also safe with each other, because every write advances the event's version,
//! and each of them either holds the row's lock from its read to its commit, or writes only if
//! the version is unchanged.
//!
//! To add a strategy, write its file and give it an entry in [`ALL`].

mod advisory_lock;
mod atomic;
mod batch;
mod db_lock;
pub mod fenced;
mod mutex;
mod none;
mod optimistic;
pub mod redis_gate;
mod redis_lock;
mod redis_setnx;
mod redlock;
mod row_lock;
mod serializable;
mod zookeeper;

mod batching;
mod registry;
mod sale;
mod session;

pub use registry::{ALL, DEFAULT, Safety, Strategy, find};
pub use sale::{Outcome, Sale, SellFn, Shop, lock_name};
pub use session::{ALWAYS, Session};
