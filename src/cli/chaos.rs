//! `boxoffice chaos`

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use comfy_table::Cell;

use super::{
    exit_code,
    output::{Output, progress_bar},
    runnable_strategies,
    strategies::Strategies,
    work::Work,
};
use crate::{
    lab::{
        chaos::{self, ChaosRow, Length, Trial},
        cluster::Plan,
        table::{failures, outcome_cell, table},
        words::counted,
    },
    strategy::DEFAULT,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    strategies: Strategies,
    /// How long new storms of faults keep starting
    #[arg(long, env = "BOXOFFICE_SECONDS", default_value = "30", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=7200))]
    seconds: u64,
    /// Instead, deal at least this many faults, in denser storms
    #[arg(long, env = "BOXOFFICE_FAULTS", conflicts_with = "seconds", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=50_000))]
    faults: Option<u64>,
    /// Add a synchronous standby with failovers, PgBouncer, and three ZooKeeper servers
    #[arg(long, env = "BOXOFFICE_REPLICATED", value_parser = BoolishValueParser::new())]
    replicated: bool,
    /// Use a Citus coordinator and two workers. The extension must be installed
    #[arg(long, env = "BOXOFFICE_CITUS", conflicts_with = "replicated", value_parser = BoolishValueParser::new())]
    citus: bool,
    /// Repeats a schedule of faults, though not its timing [default: random]
    #[arg(long, env = "BOXOFFICE_SEED", value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let strategies = match args.citus {
        true => args.strategies.or(|| Ok(vec![DEFAULT]))?,
        false => args.strategies.or_those_that_start(runnable_strategies).await?,
    };
    anyhow::ensure!(
        !args.citus || strategies.iter().all(|strategy| strategy.name == DEFAULT.name),
        "only `{}` runs on Citus",
        DEFAULT.name
    );
    let seed = args.seed.unwrap_or_else(|| rand::random::<u32>().into());
    let (length, in_words) = match args.faults {
        Some(faults) => (Length::Faults(faults), counted(faults as usize, "fault")),
        None => (Length::Seconds(args.seconds), format!("{} s of faults", args.seconds)),
    };
    eprintln!("Selling through {in_words}, with --seed {seed}.");
    let trial = Trial { length, replicated: args.replicated, seed };
    let plan = Plan { citus: args.citus, ..Plan::new(std::env::current_exe()?, 3) };
    let rows =
        chaos::run(args.work.added_to(plan), &strategies, &trial, &progress_bar("chaos")?).await?;
    args.output.print(&rows, || show(&rows))?;
    Ok(exit_code(rows.iter().all(|chaos| chaos.row.as_promised)))
}

fn show(rows: &[ChaosRow]) -> String {
    let header = [
        "strategy",
        "contenders",
        "sold",
        "verdict",
        "lost",
        "doubled",
        "unknown",
        "fenced off",
        "slowest resume",
    ];
    let mut table = table(&header, &[1, 2, 4, 5, 6, 7, 8]);
    for ChaosRow { row, slowest_resume_seconds, .. } in rows {
        table.add_row([
            Cell::new(row.label()),
            Cell::new(row.contenders),
            Cell::new(format!("{} of {}", row.findings.sold, row.findings.capacity)),
            outcome_cell(row),
            Cell::new(row.findings.lost),
            Cell::new(row.findings.doubled),
            Cell::new(row.unknown_outcomes),
            Cell::new(row.fence_refusals),
            Cell::new(
                slowest_resume_seconds.map_or("-".into(), |seconds| format!("{seconds:.1} s")),
            ),
        ]);
    }
    let faults = rows.iter().take(1).map(|first| {
        let kinds =
            first.faults_by_kind.iter().map(|(kind, count)| format!("\n{count:>6}  {kind}"));
        format!(
            "\nEvery strategy met the same {} faults:{}",
            first.faults,
            kinds.collect::<String>()
        )
    });
    format!(
        "{table}{}\n{}",
        failures(rows.iter().map(|chaos| &chaos.row)),
        faults.collect::<String>()
    )
}
