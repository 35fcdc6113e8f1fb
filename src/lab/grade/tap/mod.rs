//! The proxy between a service and its Postgres and Redis. It writes down every statement with its
//! answer, and can stop one on its way while all else goes on.

mod journal;
mod postgres;
mod protocol;
mod relay;
mod resp;
mod sql;
mod statement;

pub use journal::{Entry, Journal, Stop, Target};
pub use postgres::Postgres;
pub use relay::Tap;
pub use resp::Resp;
pub use statement::{Kind, one_line};
