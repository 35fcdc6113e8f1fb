//! Results as HTML and SVG, drawn once for both the page and the report. Each type fills the
//! template of its name, which escapes all text.

mod charts;
mod lane;
mod lines;
mod timeline;

pub use charts::Charts;
pub use lane::Lane;
pub use lines::{LINE_STYLES, LineChart};
pub use timeline::{Comparison, Timeline, explained};

pub use crate::lab::words::{counted, grouped};

fn rate(per_second: f64) -> String {
    if per_second > 0.0 { grouped(per_second.round() as i64) } else { "–".into() }
}

fn duration(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1e3),
    }
}
