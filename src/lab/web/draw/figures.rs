//! Measurements as a drawing writes them.

use crate::lab::words::grouped;

pub fn rate(per_second: f64) -> String {
    if per_second > 0.0 { grouped(per_second.round() as i64) } else { "–".into() }
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..10.0 => format!("{ms:.1} ms"),
        ..1000.0 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1e3),
    }
}
