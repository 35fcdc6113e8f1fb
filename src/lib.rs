//! A ticket-sales service that shows how overselling happens and proves how it is prevented.
//!
//! To follow a purchase from the route to the commit, read `http/orders.rs`, `strategy/dispatch.rs`,
//! `engine/lanes.rs`, `engine/round.rs`, `domain/apply.rs` and `store/commit.rs`. For the classic
//! patterns, read the files of [`strategy`], starting with `none.rs`.
//!
//! Imports run one way, and the service never imports the lab:
//!
//! ```text
//! cli -> lab -> http -> jobs -> strategy -> shop -> engine, lock -> store -> domain
//! ```

pub mod cli;
pub mod domain;
pub mod engine;
pub mod http;
pub mod jobs;
pub mod lab;
pub mod lock;
pub mod shop;
pub mod store;
pub mod strategy;
