//! The `--strategy` flag.

use crate::{
    lab::cluster::{Cluster, Plan},
    strategy::{self, Strategy},
};

#[derive(clap::Args)]
pub struct Strategies {
    /// The strategies to run [default: all that can run]
    #[arg(long = "strategy", env = "BOXOFFICE_STRATEGY", num_args = 1.., value_delimiter = ',', value_name = "NAME", value_parser = strategy::find)]
    pub named: Vec<&'static Strategy>,
}

impl Strategies {
    pub fn or(
        &self,
        all: impl FnOnce() -> anyhow::Result<Vec<&'static Strategy>>,
    ) -> anyhow::Result<Vec<&'static Strategy>> {
        if self.named.is_empty() { all() } else { Ok(self.named.clone()) }
    }

    /// For a command that starts its cluster later: tries the servers of those that were not named.
    pub async fn or_those_that_start(
        &self,
        installed: impl FnOnce() -> anyhow::Result<Vec<&'static Strategy>>,
    ) -> anyhow::Result<Vec<&'static Strategy>> {
        if !self.named.is_empty() {
            return Ok(self.named.clone());
        }
        let strategies = installed()?;
        let plan = Plan::new(std::env::current_exe()?, 0).serving(&strategies);
        Ok(served_by(&Cluster::start(Plan { optional: true, ..plan }).await?, strategies))
    }
}

/// Leaves out those whose server failed to start, and says why.
pub fn served_by(
    cluster: &Cluster,
    mut strategies: Vec<&'static Strategy>,
) -> Vec<&'static Strategy> {
    strategies.retain(|strategy| {
        let failure = cluster.failure(strategy.needs);
        failure.inspect(|failure| eprintln!("Leaving out `{}`. {failure}", strategy.name)).is_none()
    });
    strategies
}
