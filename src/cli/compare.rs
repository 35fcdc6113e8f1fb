//! `boxoffice compare`

use std::{collections::HashSet, io::IsTerminal, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};
use clap::value_parser;
use indicatif::HumanDuration;
use tokio::time::Instant;

use super::{
    exit_code, interrupted,
    output::{Output, progress_bar},
    report::{Report, check_writable, save},
    runnable_strategies,
    strategies::{Strategies, served_by},
    unless_interrupted,
};
use crate::{
    lab::{
        cluster::{Cluster, Plan},
        compare::{Axis, Conditions, Measurement, Ranking, Sweep, measure},
        table,
        web::report::render_chart,
        words::counted,
    },
    strategy::Strategy,
};

const EXAMPLE: &str = "\
With none of the flags for strategies, conditions or seconds, five strategies go through three
sweeps: contenders, latency and instances. With any, the safe strategies run every combination.

Example, for a pool of 20 connections, a database 1 ms away, and 20 ms of other work in each sale:
  boxoffice compare --contenders 20 --latency 1ms --work 20ms";

/// One of each kind, for the run with no flags.
const TOUR: [&str; 5] = ["optimistic", "row-lock", "redis-lock", "atomic", "batch"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(flatten)]
    strategies: Strategies,
    /// Buyers in flight over all instances, each with its own connection to Postgres [default: 20]
    #[arg(long, env = "BOXOFFICE_CONTENDERS", num_args = 1.., value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=200))]
    contenders: Vec<u32>,
    /// How many events they spread over [default: 1]
    #[arg(long, env = "BOXOFFICE_EVENTS", num_args = 1.., value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    events: Vec<u32>,
    /// How many instances sell [default: 1]
    #[arg(long, env = "BOXOFFICE_INSTANCES", num_args = 1.., value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=8))]
    instances: Vec<u32>,
    /// Added to each round trip to Postgres and the lock servers, such as 0.5ms [default: 0]
    #[arg(long, env = "BOXOFFICE_LATENCY", num_args = 1.., value_delimiter = ',', value_name = "DURATION", value_parser = milliseconds::<100>)]
    latency: Vec<f64>,
    /// Other work that each sale does between its read and its write [default: 0]
    #[arg(long, env = "BOXOFFICE_WORK", num_args = 1.., value_delimiter = ',', value_name = "DURATION", value_parser = milliseconds::<1000>)]
    work: Vec<f64>,
    /// How long each strategy sells under each combination [default: 2]
    #[arg(long, env = "BOXOFFICE_SECONDS", value_name = "N", value_parser = value_parser!(u64).range(1..=60))]
    seconds: Option<u64>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    report: Report,
    /// Also write the first sweep's rates as an SVG chart
    #[arg(long, env = "BOXOFFICE_CHART", value_name = "FILE")]
    chart: Option<PathBuf>,
}

fn milliseconds<const MOST: u64>(text: &str) -> anyhow::Result<f64> {
    let duration = humantime::parse_duration(text.trim());
    let duration = duration.ok().context("it must be 0, or look like 20ms or 0.5ms")?;
    ensure!(duration <= Duration::from_millis(MOST), "it must be at most {MOST}ms");
    Ok(duration.as_micros() as f64 / 1e3)
}

struct Programme {
    sweeps: Vec<Sweep>,
    strategies: Vec<&'static Strategy>,
    length: Duration,
}

impl Args {
    fn programme(&self) -> anyhow::Result<Programme> {
        let numbers = |counts: &[u32]| counts.iter().copied().map(f64::from).collect();
        let axes: Vec<(Axis, Vec<f64>)> = vec![
            (Axis::Contenders, numbers(&self.contenders)),
            (Axis::Events, numbers(&self.events)),
            (Axis::Instances, numbers(&self.instances)),
            (Axis::Latency, self.latency.clone()),
            (Axis::Work, self.work.clone()),
        ];
        let is_tour = axes.iter().all(|(_, values)| values.is_empty())
            && self.strategies.named.is_empty()
            && self.seconds.is_none();
        let mut strategies = self.strategies.or(|| {
            let is_usual = |it: &&Strategy| it.is_safe() && (!is_tour || TOUR.contains(&it.name));
            Ok(runnable_strategies()?.into_iter().filter(is_usual).collect())
        })?;
        let mut seen = HashSet::new();
        strategies.retain(|strategy| seen.insert(strategy.name));
        let (sweeps, seconds) = if is_tour { (Sweep::tour(), 1) } else { (Sweep::grid(axes), 2) };
        let length = Duration::from_secs(self.seconds.unwrap_or(seconds));
        Ok(Programme { sweeps, strategies, length })
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.report.check()?;
    args.chart.as_deref().map(|path| check_writable("chart", path)).transpose()?;
    let mut programme = args.programme()?;
    let plan = Plan::new(std::env::current_exe()?, 0).serving(&programme.strategies);
    let plan = Plan { optional: args.strategies.named.is_empty(), ..plan };
    let Some(cluster) = unless_interrupted(Cluster::start(plan)).await? else {
        return Ok(interrupted());
    };
    programme.strategies = served_by(&cluster, programme.strategies);
    let mut measurements = Vec::new();
    let ran = unless_interrupted(programme.run(&cluster, &mut measurements)).await;

    let rankings: Vec<Ranking> =
        programme.sweeps.iter().filter_map(|sweep| Ranking::new(sweep, &measurements)).collect();
    if let Some(first) = rankings.first() {
        let tables = || rankings.iter().map(table::ranking).collect::<Vec<_>>().join("\n\n");
        args.output.print(&measurements, tables)?;
        args.report.rankings(&rankings, &cluster).await?;
        if let Some(path) = &args.chart {
            save("chart", path, &render_chart(first)?)?;
        }
    }
    Ok(ran?.map_or(interrupted(), |()| exit_code(measurements.iter().all(|it| it.as_promised))))
}

impl Programme {
    async fn run(&self, cluster: &Cluster, done: &mut Vec<Measurement>) -> anyhow::Result<()> {
        let mut stops: Vec<Conditions> = Vec::new();
        for stop in self.sweeps.iter().flat_map(|sweep| &sweep.stops) {
            stops.extend((!stops.contains(stop)).then_some(stop));
        }
        let (total, started) = (stops.len() * self.strategies.len(), Instant::now());
        eprintln!(
            "Measuring {} of {} s. Ctrl-C keeps those that are done.",
            counted(total, "sale"),
            self.length.as_secs()
        );
        let progress = progress_bar("compare")?;
        progress.set_length(total as u64);
        for stop in stops {
            let keep = |measurement| {
                done.push(measurement);
                progress.inc(1);
            };
            measure(cluster, stop, &self.strategies, self.length, keep).await?;
            // A log has no progress bar.
            if !std::io::stderr().is_terminal() && done.len() < total {
                let left = started.elapsed() / done.len() as u32 * (total - done.len()) as u32;
                eprintln!("{} of {total} done, {} left.", done.len(), HumanDuration(left));
            }
        }
        Ok(())
    }
}
