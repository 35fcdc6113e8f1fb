//! The checks, and the orderings of buyers that they are made of.

pub mod alone;
pub mod collide;
pub mod crash;
mod diagnose;
mod race;
pub mod rehearse;
pub mod retry;
pub mod stall;
mod waves;
