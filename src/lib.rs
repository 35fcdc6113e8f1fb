//! A ticket-sales service that shows how overselling happens and proves how it is prevented.
//!
//! To learn how a sale works, read in this order:
//!
//! 1. [`domain`]: the rules, as pure functions.
//! 2. [`strategy`]: a short file for each way to guard the stock. Start with `none.rs`.
//! 3. [`store`]: the SQL.
//! 4. [`lock`]: the distributed locks, which other programs can use by themselves.
//! 5. [`sales`], [`jobs`] and [`http`], which [`service`] puts together.
//! 6. [`lab`]: throwaway clusters, load tests, scenarios, chaos and the web page.
//!
//! Imports run one way, and the service never imports the lab:
//!
//! ```text
//! cli -> lab -> service -> http -> jobs, sales -> strategy -> lock -> store -> domain
//! ```

pub mod backends;
mod by_name;
pub mod cli;
pub mod domain;
pub mod fault;
pub mod http;
pub mod jobs;
pub mod lab;
mod lanes;
pub mod lock;
pub mod metrics;
pub mod pause;
mod per_event;
pub mod sales;
pub mod service;
mod settlements;
pub mod store;
pub mod strategy;
