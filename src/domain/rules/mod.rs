//! The business rules, a file for each kind of command. They read the books and say what changes.

pub mod configure;
pub mod follow_up;
pub mod offer;
pub mod place;
mod stock;
