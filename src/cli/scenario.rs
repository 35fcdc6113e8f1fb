//! `boxoffice scenario`

use std::process::ExitCode;

use serde_json::json;

use super::{exit_code, output::Output, report::Report};
use crate::lab::{
    cluster::{self, Cluster, Plan},
    scenario::{self, Run, Scenario, Variant},
    table::table,
    timeline::{draw, paragraph},
};
use crate::shop::Server;

#[derive(clap::Args)]
pub struct Args {
    /// The scenarios to play, as --list names them [default: all]
    #[arg(env = "BOXOFFICE_SCENARIO", value_name = "NAME", value_delimiter = ',', value_parser = scenario::find)]
    names: Vec<&'static Scenario>,
    /// List the scenarios, and play none
    #[arg(long, env = "BOXOFFICE_LIST", value_parser = clap::builder::BoolishValueParser::new())]
    list: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    report: Report,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.list {
        return list(if args.names.is_empty() { scenario::ALL } else { &args.names }, &args.output);
    }
    args.report.check()?;
    let optional = args.names.is_empty();
    let scenarios = playable(args.names)?;
    let servers = scenarios.iter().flat_map(|scenario| scenario.needs).copied().collect();
    // Each scenario starts its own instances.
    let cluster =
        Cluster::start(Plan { servers, optional, ..Plan::new(std::env::current_exe()?, 0) })
            .await?;
    let scenarios = without(scenarios, |server| cluster.failure(server).map(String::from));

    let mut runs = Vec::new();
    for &scenario in &scenarios {
        eprintln!("Playing {}.", scenario.name);
        let play = |variant| scenario::run(&cluster, scenario, variant);
        let (broken, fixed) = tokio::try_join!(play(Variant::Broken), play(Variant::Fixed))?;
        runs.extend([broken, fixed]);
    }
    args.output.print(&runs, || describe(&scenarios, &runs))?;
    args.report.scenarios(&runs, &cluster).await?;
    Ok(exit_code(runs.iter().all(Run::went_as_promised)))
}

/// With no names, all whose servers are installed. Says which are left out, and how to get them.
fn playable(named: Vec<&'static Scenario>) -> anyhow::Result<Vec<&'static Scenario>> {
    if named.is_empty() {
        return Ok(without(scenario::ALL.to_vec(), cluster::missing));
    }
    match named.iter().flat_map(|scenario| scenario.needs).copied().find_map(cluster::missing) {
        Some(remedy) => anyhow::bail!(remedy),
        None => Ok(named),
    }
}

/// Leaves out those that need a server with a problem, and says what it is.
fn without(
    mut scenarios: Vec<&'static Scenario>,
    problem: impl Fn(Server) -> Option<String>,
) -> Vec<&'static Scenario> {
    scenarios.retain(|scenario| {
        let found = scenario.needs.iter().copied().find_map(&problem);
        found.inspect(|found| eprintln!("Leaving out `{}`. {found}", scenario.name)).is_none()
    });
    scenarios
}

fn list(scenarios: &[&Scenario], output: &Output) -> anyhow::Result<ExitCode> {
    let (mut table, mut items) = (table(&["name", "broken", "fixed by"], &[]), Vec::new());
    for Scenario { name, broken, fixed_by, invariant, lesson, .. } in scenarios {
        table.add_row([name, broken, fixed_by]);
        items.push(json!({
            "name": name, "broken": broken, "fixed_by": fixed_by,
            "invariant": invariant, "lesson": lesson,
        }));
    }
    output.print(&items, || table.to_string())?;
    Ok(ExitCode::SUCCESS)
}

/// `runs` has each scenario's broken run, and then its fixed one.
fn describe(scenarios: &[&Scenario], runs: &[Run]) -> String {
    let mut summary = table(&["scenario", "invariant", "broken", "fixed"], &[]);
    let mut parts = Vec::new();
    for (scenario, [broken, fixed]) in scenarios.iter().zip(runs.as_chunks().0) {
        let Scenario { name, invariant, fixed_by, lesson, .. } = scenario;
        parts.push(format!("===== {name} =====\nInvariant: {invariant}"));
        let titles = [format!("BROKEN: {}", scenario.broken), format!("FIXED by {fixed_by}")];
        for (title, run) in titles.into_iter().zip([broken, fixed]) {
            let verdict = format!("Verdict: \"{invariant}\" is {}. {}", verdict(run), run.evidence);
            parts.extend([title, draw(&run.steps), paragraph(&verdict)]);
        }
        parts.push(paragraph(&format!("Lesson: {lesson}")));
        summary.add_row([name, invariant, verdict(broken), verdict(fixed)]);
    }
    parts.extend((scenarios.len() > 1).then(|| summary.to_string()));
    parts.join("\n\n")
}

fn verdict(run: &Run) -> &'static str {
    match (run.violated, run.went_as_promised()) {
        (true, true) => "VIOLATED",
        (false, true) => "kept",
        (true, false) => "VIOLATED, unexpectedly",
        (false, false) => "kept, unexpectedly",
    }
}
