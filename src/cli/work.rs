//! The `--work` flag of the commands that start their own instances.

use std::time::Duration;

use crate::lab::cluster::Plan;

#[derive(clap::Args)]
pub struct Work {
    /// Other work in every sale, between its read and its write, up to 1s. It widens every race
    #[arg(long, env = "BOXOFFICE_WORK", value_name = "DURATION", value_parser = some_work)]
    work: Option<Duration>,
}

impl Work {
    pub fn added_to(&self, mut plan: Plan) -> Plan {
        plan.flags.extend(self.work.map(|work| format!("--work={}us", work.as_micros())));
        plan
    }
}

/// Postgres ends a transaction that has been idle for two seconds.
pub fn some_work(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text.trim())?;
    anyhow::ensure!(duration <= Duration::from_secs(1), "it must be at most 1s");
    Ok(duration)
}
