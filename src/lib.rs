//! A ticket-sales service that shows how overselling happens and proves how it is prevented.

pub mod domain;
pub mod fault;
pub mod lock;
pub mod store;
