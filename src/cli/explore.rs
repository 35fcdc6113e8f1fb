//! `boxoffice explore`

use std::process::ExitCode;

use super::{exit_code, instance_count, output::Output};
use crate::{
    lab::{
        cluster::{Cluster, Plan},
        explore::{Exploration, explore},
        timeline,
    },
    strategy::{self, Strategy},
};

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if an ordering breaks the strategy's promise.")]
pub struct Args {
    /// The strategy whose code both buyers run, such as none, mutex or row-lock
    #[arg(env = "BOXOFFICE_STRATEGY", value_parser = strategy::find)]
    strategy: &'static Strategy,
    /// With 1 the two buyers share an instance. With more, each has its own
    #[arg(long, env = "BOXOFFICE_INSTANCES", default_value = "2", value_name = "N", value_parser = instance_count())]
    instances: usize,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { strategy, instances, output } = args;
    let mut plan = Plan::new(std::env::current_exe()?, instances.min(2)).serving(&[strategy]);
    plan.flags.push("--no-jobs".into());
    eprintln!("Starting throwaway servers, and trying every ordering under `{}`.", strategy.name);
    let found = explore(&Cluster::start(plan).await?, strategy).await?;

    output.print(&found, || describe(&found))?;
    let may_oversell = !strategy.safety.promises_exact(found.instances);
    Ok(exit_code((may_oversell || found.oversold == 0) && found.unsold + found.cut_short == 0))
}

fn describe(found: &Exploration) -> String {
    let Exploration { strategy, orderings, oversold, unsold, cut_short, covers, .. } = found;
    let place = if found.instances == 1 { "one instance" } else { "two instances" };
    let mut text = format!("{strategy} on {place}: {orderings} orderings, {oversold} oversell.\n");
    if unsold + cut_short > 0 {
        text += &format!("{unsold} leave the ticket unsold, and {cut_short} were cut short.\n");
    }
    if let Some(steps) = &found.shortest {
        text += &format!("\nThe shortest that oversells:\n\n{}\n", timeline::draw(steps));
    }
    format!("{text}\n{}", timeline::paragraph(&format!("This covers {covers}.")))
}
