//! The strategies, a file each. A file shows the commands that guard the stock, as they would stand
//! in an app of your own, and can be read alone: where two files say the same, that is on purpose.
//!
//! Only the bookkeeping is shared. [`Connection::sell`] stores the order in the statement that takes
//! its tickets, and whatever is not a sale, such as a replay or a refusal, is answered by the engine.
//!
//! To add a strategy, write its file and give it an entry in [`ALL`].

mod advisory_lock;
mod atomic;
mod batch;
mod db_lock;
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

mod dispatch;
mod registry;
mod shared;

pub use dispatch::{Limits, Sales};
pub use registry::{ALL, DEFAULT, Safety, Strategy, find};
pub use shared::{
    connection::Connection,
    sale::{Attempt, Outcome, Sale, SellFn, lock_name},
    stepper::{Point, Progress, Step, Stepper},
};
