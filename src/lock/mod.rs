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

mod backend;
mod background;
mod claim;
mod client;
mod guard;
mod lua;
mod postgres;
mod redis;
mod redis_link;
mod redlock;
mod setnx;
pub mod source;
mod transcript;
mod watchdog;
mod zookeeper;

pub use backend::{Attempt, Backend, LockError, Signal};
pub use background::finish_releases;
pub use claim::{Claim, Lease};
pub use client::Locks;
pub use guard::{Guard, Release};
pub use lua::{Eval, Lua};
pub use redis_link::RedisLink;
pub use transcript::{Sent, Transcript};
