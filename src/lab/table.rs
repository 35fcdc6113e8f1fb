//! Results as tables for the terminal. Colour appears only there, and never says anything alone.

use comfy_table::{Cell, CellAlignment, Color, Table, presets};

use super::{
    compare::{Conditions, Measurement, Ranking},
    load::Row,
};
use crate::domain::Verdict;

/// A table whose `numbers` columns are aligned to the right.
pub fn table(header: &[&str], numbers: &[usize]) -> Table {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN).set_header(header.to_vec());
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        table.force_no_tty();
    }
    for (_, column) in
        table.column_iter_mut().enumerate().filter(|(index, _)| numbers.contains(index))
    {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

pub fn verdict_cell(verdict: Verdict) -> Cell {
    match verdict {
        Verdict::Correct => Cell::new(verdict).fg(Color::Green),
        _ => Cell::new(verdict.to_string().to_uppercase()).fg(Color::Red),
    }
}

/// Like [`verdict_cell`], but a sale that was stopped is not called correct.
pub fn outcome_cell(row: &Row) -> Cell {
    match row.verdict {
        Verdict::Correct if row.stopped => Cell::new(row.outcome()).fg(Color::Yellow),
        verdict => verdict_cell(verdict),
    }
}

pub fn rate_cell(per_second: f64) -> Cell {
    Cell::new(if per_second > 0.0 { format!("{per_second:.0}") } else { "-".into() })
}

/// The table of flash sales, and a line on each that failed.
pub fn flash_sales(rows: &[Row]) -> String {
    let header = [
        "strategy",
        "instances",
        "contenders",
        "sold",
        "verdict",
        "sales/s",
        "refusals/s",
        "p50 ms",
        "p99 ms",
        "retries",
    ];
    let mut table = table(&header, &[1, 2, 3, 5, 6, 7, 8, 9]);
    for row in rows {
        table.add_row([
            Cell::new(row.strategy),
            Cell::new(row.instances),
            Cell::new(row.contenders),
            Cell::new(format!(
                "{} of {}",
                row.findings.sold + row.findings.held,
                row.findings.capacity
            )),
            outcome_cell(row),
            rate_cell(row.sales_per_second),
            rate_cell(row.refusals_per_second),
            Cell::new(format!("{:.1}", row.p50_ms)),
            Cell::new(format!("{:.1}", row.p99_ms)),
            Cell::new(row.retries),
        ]);
    }
    let resent = rows
        .iter()
        .filter(|row| row.failed_requests > 0)
        .map(|row| format!("\n{}: {}", row.strategy, resent(row.failed_requests)));
    format!("{table}{}{}", failures(rows), resent.collect::<String>())
}

/// A line for each row that is not correct, broke a promise, or was cut short.
pub fn failures<'a>(rows: impl IntoIterator<Item = &'a Row>) -> String {
    rows.into_iter()
        .filter(|row| row.verdict != Verdict::Correct || !row.as_promised || row.stopped)
        .map(|row| format!("\n{} on {}: {}", row.label(), row.instances, row.why))
        .collect()
}

pub const MEASUREMENT_HEADER: [&str; 10] = [
    "strategy",
    "contenders",
    "events",
    "instances",
    "latency ms",
    "work ms",
    "sales/s",
    "p99 ms",
    "retries/sale",
    "verdict",
];

pub fn measurement_cells(it: &Measurement) -> [Cell; 10] {
    let Conditions { contenders, events, instances, latency_ms, work_ms } = it.conditions;
    [
        Cell::new(it.strategy),
        Cell::new(contenders),
        Cell::new(events),
        Cell::new(instances),
        Cell::new(latency_ms),
        Cell::new(format!("{}{work_ms}", if it.work_first { "first " } else { "" })),
        rate_cell(it.sales_per_second),
        Cell::new(format!("{:.1}", it.p99_ms)),
        Cell::new(format!("{:.1}", it.retries_per_sale)),
        verdict_cell(it.verdict),
    ]
}

/// The table of one sweep, and what it says.
pub fn ranking(ranking: &Ranking) -> String {
    let mut table = table(&MEASUREMENT_HEADER, &[1, 2, 3, 4, 5, 6, 7, 8]);
    let mut notes = String::new();
    for it in ranking.measurements() {
        table.add_row(measurement_cells(it));
        let place =
            format!("\n{} with {}", it.strategy, ranking.sweep.axis.describe(&it.conditions));
        if it.verdict != Verdict::Correct {
            notes += &format!("{place}: {}", it.why);
        }
        if it.failed_requests > 0 {
            notes += &format!("{place}: {}", resent(it.failed_requests));
        }
    }
    format!("{table}\n{}{notes}", ranking.summary())
}

fn resent(requests: u64) -> String {
    format!("{requests} requests got a 5xx or no answer, and were sent again.")
}
