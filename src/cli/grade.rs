//! `boxoffice grade`

use std::{ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::ensure;

use super::{
    exit_code, instance_count,
    output::{Output, progress_bar},
    report::Report,
};
use crate::lab::{
    grade::{self, Check, Grade, Routes, Submission},
    timeline::paragraph,
};

const ROUTES: &str = "\
COMMAND gets PORT, DATABASE_URL and REDIS_URL, and must serve two routes:
  POST /events                 {name, capacity}   2xx with {id}
  POST /events/{id}/purchases  {buyer, quantity}  2xx if sold, 409 if sold out

Exits with 1 if a check fails, and with 2 if the service cannot be graded.";

#[derive(clap::Args)]
#[command(after_help = ROUTES)]
pub struct Args {
    /// How many times the command is run, side by side
    #[arg(long, env = "BOXOFFICE_INSTANCES", default_value = "3", value_name = "N", value_parser = instance_count())]
    instances: usize,
    /// alone, one-instance, instances, stall, crash or retry [default: all but retry]
    #[arg(long = "check", env = "BOXOFFICE_CHECK", value_name = "NAME", num_args = 1.., value_delimiter = ',', value_parser = Check::find)]
    checks: Vec<Check>,
    /// How long a sale stands still, and how soon selling must resume after a crash
    #[arg(long, env = "BOXOFFICE_STALL", default_value = "5s", value_name = "DURATION", value_parser = stall)]
    stall: Duration,
    /// A TOML file with other paths, bodies and statuses for the two routes
    #[arg(long, env = "BOXOFFICE_API", value_name = "FILE")]
    api: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    report: Report,
    /// What starts one instance of your service, such as: python shop.py
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn stall(typed: &str) -> anyhow::Result<Duration> {
    let stall = humantime::parse_duration(typed.trim())?;
    let allowed = Duration::from_millis(100)..=Duration::from_secs(600);
    ensure!(allowed.contains(&stall), "it must be from 100ms to 10m");
    Ok(stall)
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { instances, mut checks, stall, api, output, report, command } = args;
    report.check()?;
    let routes = api.as_deref().map(Routes::read).transpose()?.unwrap_or_default();
    let is_possible = |check: &Check| *check != Check::Instances || instances > 1;
    ensure!(checks.iter().all(is_possible), "the check `instances` needs --instances 2 or more");
    if checks.is_empty() {
        checks.extend(Check::ALL.into_iter().filter(|c| **c != Check::Retry && is_possible(c)));
    }
    checks.sort();
    checks.dedup();

    eprintln!("Starting a throwaway Postgres and Redis, and your command.");
    let submission = Submission { command, instances, routes, stall };
    let grades = grade::run(submission, &checks, &progress_bar("starting")?).await?;
    output.print(&grades, || show(&grades))?;
    report.grades(&grades).await?;
    Ok(exit_code(grades.iter().all(|grade| grade.passed)))
}

/// Each failure in full, unless an earlier one says the same, and then a line for every check.
fn show(grades: &[Grade]) -> String {
    let mut text = String::new();
    for (index, Grade { check, detail, scenario, timeline, .. }) in
        grades.iter().enumerate().filter(|(_, grade)| !grade.passed)
    {
        let detail = if scenario.is_some() { paragraph(detail) } else { detail.clone() };
        text += &format!("{check} FAILED\n{detail}\n\n");
        let is_shown =
            |earlier: &Grade| earlier.scenario == *scenario && !earlier.timeline.is_empty();
        if !timeline.is_empty() && !grades[..index].iter().any(is_shown) {
            text += &format!("{}\n\n", grade::draw(timeline));
        }
    }
    for Grade { check, passed, detail, .. } in grades {
        let summary = detail.split_inclusive(". ").next().and_then(|first| first.lines().next());
        let verdict = if *passed { "passed" } else { "FAILED" };
        text += &format!("{check:14}{verdict}  {}\n", summary.unwrap_or_default().trim_end());
    }
    text.trim_end().into()
}
