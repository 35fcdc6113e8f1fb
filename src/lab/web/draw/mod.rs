//! Results as HTML and SVG, drawn once for both the page and the report. Each type fills the
//! template of its name, which escapes all text.

mod charts;
mod figures;
mod lane;
mod lines;
mod timeline;

pub use charts::Charts;
pub use lane::Lane;
pub use lines::{LINE_STYLES, LineChart};
pub use timeline::{Comparison, Timeline};

pub use crate::lab::words::{counted, grouped};
