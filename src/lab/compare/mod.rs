//! Which strategy, under these conditions? Each is measured at every stop of some sweeps.

mod conditions;
mod measure;
mod ranking;

pub use conditions::{Axis, Conditions, Sweep};
pub use measure::{Measurement, measure};
pub use ranking::{Crossover, Ranking};
