//! The files that hold each backend's commands, for showing beside a strategy.

#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// From the top of the repository.
    pub path: &'static str,
    pub text: &'static str,
}

macro_rules! source {
    ($file:literal) => {
        Source { path: concat!("src/lock/", $file), text: include_str!($file) }
    };
}

pub const POSTGRES: Source = source!("postgres.rs");
pub const REDIS: Source = source!("redis.rs");
pub const SETNX: Source = source!("setnx.rs");
/// The voting. What each server is sent is in [`REDIS`].
pub const REDLOCK: Source = source!("redlock.rs");
pub const ZOOKEEPER: Source = source!("zookeeper/commands.rs");
