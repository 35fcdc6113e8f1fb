//! The ZooKeeper lock. Start with `commands.rs`.

mod commands;
mod link;
mod lock;
mod names;
