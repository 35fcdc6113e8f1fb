//! The business: its types, and its rules as pure functions. Nothing here does I/O.
//!
//! Start at [`apply`]. It turns an event's [`Books`] and some [`Command`]s into writes and answers.

mod apply;
mod audit;
mod books;
pub mod by_name;
mod change;
mod command;
mod event;
mod expectation;
mod fault;
mod goods;
mod hall;
mod input;
mod order;
mod order_id;
mod refusal;
mod rules;
mod seating;
mod settings;

pub use apply::{Applied, Write, answer_without_writing, apply};
pub use audit::{Audit, Counted, TypeAudit, Verdict};
pub use books::Books;
pub use change::{Change, ChangeKind};
pub use command::{Action, Amendment, Answer, Command, Request};
pub use event::{ENGINE, Event, TicketType, Window};
pub use expectation::Expectation;
pub use fault::Fault;
pub use goods::{Goods, Item, NewItem};
pub use hall::{Hall, SeatState};
pub use input::{Capacity, Count, HoldSeconds, Quantity, Text, Time};
pub use order::{Kind, Order, Status};
pub use order_id::{BuyerId, buyers_ids, order_id};
pub use refusal::Refusal;
pub use rules::place::new_order;
pub use seating::{Block, Row, Seating};
pub use settings::{EventChange, NewEvent, TypeSettings, Types};
