//! The charts of several flash sales. Lengths are percentages, so that text keeps its size.

use askama::Template;

use super::figures::{duration, rate};
use crate::{
    domain::Verdict,
    lab::{load::Row, words::grouped},
};

#[derive(Template)]
#[template(path = "charts.html")]
pub struct Charts {
    bar_charts: Vec<BarChart>,
    curves: Vec<Curve>,
    /// Where the time axis of every curve ends.
    span: String,
}

struct BarChart {
    title: &'static str,
    note: &'static str,
    bars: Vec<Bar>,
}

struct Bar {
    label: String,
    is_wrong: bool,
    length: f64,
    /// A tick across the bar.
    mark: Option<f64>,
    text: String,
}

struct Curve {
    label: String,
    is_wrong: bool,
    points: String,
    /// How far down the capacity's line is.
    capacity: Option<f64>,
    text: String,
}

/// A bar's value, the value of its tick, and both in words.
type Measure = fn(&Row) -> (f64, Option<f64>, String);

const MEASURES: [(&str, &str, Measure); 4] = [
    ("Sold against capacity", "Tickets in stored orders. The tick is the capacity.", |row| {
        let sold = row.findings.sold + row.findings.held;
        (sold as f64, Some(row.findings.capacity as f64), grouped(sold))
    }),
    ("Latency", "The tick is the median, and the bar ends at the 99th percentile.", |row| {
        (row.p99_ms, Some(row.p50_ms), duration(row.p99_ms))
    }),
    ("Throughput: sales", "Orders placed per second, until the last one.", |row| {
        (row.sales_per_second, None, rate(row.sales_per_second))
    }),
    ("Throughput: refusals", "Buyers turned away per second, once sold out.", |row| {
        (row.refusals_per_second, None, rate(row.refusals_per_second))
    }),
];

impl Charts {
    pub fn new(rows: &[Row]) -> Self {
        let bar_chart = |(title, note, measure): (_, _, Measure)| {
            let ends = rows.iter().map(measure).map(|(end, mark, _)| end.max(mark.unwrap_or(0.0)));
            let longest = ends.fold(0.0, f64::max);
            let bar = |row| {
                let (value, mark, text) = measure(row);
                Bar {
                    label: label(row, rows),
                    is_wrong: row.verdict != Verdict::Correct,
                    length: percent(value, longest),
                    mark: mark.map(|mark| percent(mark, longest)),
                    text,
                }
            };
            BarChart { title, note, bars: rows.iter().map(bar).collect() }
        };
        let span = rows.iter().map(|row| last_sale(row).0).fold(0.0, f64::max);
        Self {
            bar_charts: MEASURES.map(bar_chart).into(),
            curves: rows.iter().map(|row| curve(row, label(row, rows), span)).collect(),
            span: duration(span * 1e3),
        }
    }
}

fn curve(row: &Row, label: String, span: f64) -> Curve {
    let (seconds, orders) = last_sale(row);
    // Orders can be set against the capacity only where each is one ticket that stayed sold.
    let capacity = (orders as i64 == row.findings.sold + row.findings.held)
        .then_some(row.findings.capacity as f64);
    let top = capacity.unwrap_or(0.0).max(orders as f64);
    let depth = |count: f64| percent(top - count, top.max(1.0));
    let points = row.timeline.iter().copied().chain([(span, orders)]);
    Curve {
        label,
        is_wrong: row.verdict != Verdict::Correct,
        points: points
            .map(|(time, count)| format!("{},{} ", percent(time, span), depth(count as f64)))
            .collect(),
        capacity: capacity.map(depth),
        text: format!("{} in {}", grouped(orders as i64), duration(seconds * 1e3)),
    }
}

fn last_sale(row: &Row) -> (f64, usize) {
    row.timeline.last().copied().unwrap_or_default()
}

/// The strategy, with its number of instances if it ran more than once.
fn label(row: &Row, rows: &[Row]) -> String {
    let stopped = if row.stopped { ", stopped" } else { "" };
    match rows.iter().filter(|other| other.strategy == row.strategy).count() {
        1 => format!("{}{stopped}", row.strategy),
        _ => format!("{} on {}{stopped}", row.strategy, row.instances),
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole * 1e4).round() / 100.0 } else { 0.0 }
}
