//! One strategy's lane in a race: its seat map, and at the end its verdict.
//!
//! A map is three shapes filled with a pattern of seats, so 10,000 cost no more to draw than 10.

use askama::Template;

use super::figures::{duration, rate};
use crate::{
    domain::Verdict,
    lab::{
        load::Row,
        words::{counted, grouped},
    },
    strategy,
};

/// In a larger hall, one mark stands for several seats.
const MAX_MARKS: u64 = 10_000;
/// The hall is about this many times as wide as it is high. The rest of the map is for the spill.
const HALL_SHAPE: f64 = 4.0;
const MAP_SHAPE: u64 = 11;

#[derive(Default, Template)]
#[template(path = "lane.html")]
pub struct Lane<'a> {
    pub strategy: &'a str,
    pub instances: usize,
    pub capacity: i64,
    pub sold: i64,
    /// Shown in place of a verdict.
    pub status: &'a str,
    /// Why there is no row.
    pub trouble: &'a str,
    pub row: Option<&'a Row>,
}

/// In units of one mark.
struct SeatMap {
    seats_per_mark: u64,
    rows: u64,
    width: u64,
    /// Where the capacity's line is drawn, and where the spill begins.
    edge: f64,
    spill_from: f64,
    hall: String,
    taken: String,
    spill: String,
}

impl<'a> Lane<'a> {
    pub fn finished(row: &'a Row) -> Self {
        Self {
            strategy: row.strategy,
            instances: row.instances,
            capacity: row.findings.capacity,
            sold: row.findings.sold + row.findings.held,
            row: Some(row),
            ..Self::default()
        }
    }

    fn guard(&self) -> &'static str {
        strategy::find(self.strategy).map_or("", |strategy| strategy.guard)
    }

    fn is_wrong(&self) -> bool {
        self.row.is_some_and(|row| row.verdict != Verdict::Correct)
    }

    fn figures(&self) -> Vec<(&'static str, String)> {
        let figures = |row: &Row| {
            vec![
                ("sales/s", rate(row.sales_per_second)),
                ("p50", duration(row.p50_ms)),
                ("p99", duration(row.p99_ms)),
            ]
        };
        self.row.map(figures).unwrap_or_default()
    }

    fn sold_text(&self) -> String {
        grouped(self.sold)
    }

    fn capacity_text(&self) -> String {
        grouped(self.capacity)
    }

    fn instances_text(&self) -> String {
        counted(self.instances, "instance")
    }

    fn map(&self) -> SeatMap {
        let (capacity, sold) = (self.capacity.max(0) as u64, self.sold.max(0) as u64);
        let seats_per_mark = capacity.div_ceil(MAX_MARKS).max(1);
        let marks = capacity.div_ceil(seats_per_mark);
        let rows = ((marks as f64 / HALL_SHAPE).sqrt().ceil() as u64).max(1);
        let block = |seats: u64| block(seats.div_ceil(seats_per_mark).min(MAX_MARKS * 2), rows);
        let (columns, gap) = (marks.div_ceil(rows) as f64, rows as f64 / 10.0);
        SeatMap {
            seats_per_mark,
            rows,
            width: rows * MAP_SHAPE,
            edge: columns + gap,
            spill_from: columns + 2.0 * gap,
            hall: block(capacity),
            taken: block(sold.min(capacity)),
            spill: block(sold.saturating_sub(capacity)),
        }
    }
}

/// The outline of so many marks, filled column by column. `seats.js` moves it during a race.
fn block(marks: u64, rows: u64) -> String {
    format!("M0 0H{}V{}h-1V{rows}H0Z", marks / rows + 1, marks % rows)
}
