//! What the strategies share: the sale that they are handed, its connection, and the lab's hold on both.

pub mod connection;
pub mod sale;
pub mod stepped_batch;
pub mod stepper;
