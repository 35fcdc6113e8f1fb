//! The Race view: a flash sale for each strategy, watched by reading its event from Postgres.

mod routes;
mod run;

pub use routes::{MAX_BUYERS, MAX_TICKETS, Races};
pub use run::TIME_LIMIT;
