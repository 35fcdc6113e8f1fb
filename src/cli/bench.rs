//! `boxoffice bench`

use std::{process::ExitCode, time::Duration};

use comfy_table::Cell;

use super::{
    exit_code,
    output::{Output, progress_bar},
    runnable_strategies,
    strategies::Strategies,
};
use crate::lab::{
    bench::{self, Figure},
    cluster::Plan,
    table::{failures, outcome_cell, rate_cell, table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    strategies: Strategies,
    /// How long each workload runs
    #[arg(long, env = "BOXOFFICE_SECONDS", default_value = "3", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=60))]
    seconds: u64,
    /// Each figure is the median of this many rounds
    #[arg(long, env = "BOXOFFICE_ROUNDS", default_value = "3", value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let strategies = args.strategies.or_those_that_start(runnable_strategies).await?;
    let workloads = bench::workloads(&strategies, Duration::from_secs(args.seconds));
    eprintln!(
        "Running {} workloads of {} s, {} times.",
        workloads.len(),
        args.seconds,
        args.rounds
    );
    let plan = Plan::new(std::env::current_exe()?, bench::INSTANCES);
    let figures = bench::run(plan, &workloads, args.rounds.into(), &progress_bar("bench")?).await?;
    args.output.print(&figures, || show(&figures))?;
    Ok(exit_code(figures.iter().all(|figure| figure.row.as_promised)))
}

fn show(figures: &[Figure]) -> String {
    let header = [
        "strategy",
        "workload",
        "contenders",
        "per second",
        "baseline",
        "x baseline",
        "mean ms",
        "p99 ms",
        "failed",
        "audit",
    ];
    let mut table = table(&header, &[2, 3, 4, 5, 6, 7, 8]);
    for Figure { workload, per_second, baseline, x_baseline, row } in figures {
        table.add_row([
            Cell::new(row.strategy),
            Cell::new(workload),
            Cell::new(row.contenders),
            rate_cell(*per_second),
            rate_cell(*baseline),
            Cell::new(format!("{x_baseline:.2}")),
            Cell::new(format!("{:.1}", row.mean_ms)),
            Cell::new(format!("{:.1}", row.p99_ms)),
            Cell::new(row.failed_requests),
            outcome_cell(row),
        ]);
    }
    format!("{table}{}", failures(figures.iter().map(|figure| &figure.row)))
}
