//! The business: its types, and its rules as pure functions. Nothing here does I/O.

mod decide;
mod event;
mod input;
mod order;
mod order_id;
mod refusal;
mod settle;

pub use decide::{Answer, Books, Decision, Stock, decide};
pub use event::{Audit, Event, EventChange, NewEvent, Verdict};
pub use input::{Capacity, Count, HoldSeconds, Quantity, Text};
pub use order::{Kind, Order, Request, Status};
pub use order_id::{buyers_ids, order_id};
pub use refusal::Refusal;
pub use settle::{Action, settle};
