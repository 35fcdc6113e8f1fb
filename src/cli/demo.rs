//! `boxoffice demo`

use std::process::ExitCode;

use super::{
    instance_count, interrupted,
    load::Results,
    runnable_strategies,
    strategies::{Strategies, served_by},
    unless_interrupted,
    work::Work,
};
use crate::{
    lab::{
        cluster::{Cluster, Plan},
        load::Profile,
        words::counted,
    },
    strategy::Safety,
};

#[derive(clap::Args)]
pub struct Args {
    /// How many instances sell at once
    #[arg(long, env = "BOXOFFICE_INSTANCES", default_value = "3", value_name = "N", value_parser = instance_count())]
    instances: usize,
    #[command(flatten)]
    strategies: Strategies,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    results: Results,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.results.report.check()?;
    let (strategies, profile) = (args.strategies.or(runnable_strategies)?, Profile::default());
    eprintln!("Starting throwaway servers and {}.", counted(args.instances, "instance"));
    let plan = Plan::new(std::env::current_exe()?, args.instances).serving(&strategies);
    let plan = Plan { optional: args.strategies.named.is_empty(), ..args.work.added_to(plan) };
    let Some(cluster) = unless_interrupted(Cluster::start(plan)).await? else {
        return Ok(interrupted());
    };
    let instances = cluster.apis()?;

    let mut sales = Vec::new();
    for strategy in served_by(&cluster, strategies) {
        if strategy.safety == Safety::OneInstance && instances.len() > 1 {
            sales.push((strategy, &instances[..1]));
        }
        sales.push((strategy, &instances[..]));
    }
    args.results.run_and_show(&sales, &profile, Some(&cluster)).await
}
