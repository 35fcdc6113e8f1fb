//! `DATABASE_URL`, read as psql reads it.

mod files;
mod options;
mod servers;
mod tls;

pub use servers::{Address, Server};
