//! `boxoffice migrate`

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use serde_json::json;

use super::output::Output;
use crate::{
    domain::ENGINE,
    lab::words::counted,
    shop::{Addresses, Server},
    store::{self, Distributed},
};

#[derive(clap::Args)]
pub struct Args {
    /// Postgres, as a role that owns the schema and its tables
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// Create only what `boxoffice lock` needs
    #[arg(long, env = "BOXOFFICE_LOCKS_ONLY", value_parser = BoolishValueParser::new())]
    locks_only: bool,
    /// Also distribute the tables by event over the workers of a Citus coordinator
    #[arg(long, env = "BOXOFFICE_CITUS", conflicts_with = "locks_only", value_parser = BoolishValueParser::new())]
    citus: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let addresses = Addresses { database_url: args.database_url, ..Addresses::default() };
    let url = addresses.require(Server::Postgres)?;
    if args.citus {
        let distributed = store::distribute(url).await?;
        args.output.print(&distributed, || describe(&distributed))?;
    } else {
        let target = if args.locks_only { store::LOCK_TABLE_VERSION } else { i64::MAX };
        let version = store::migrate(url, target).await?;
        let result = json!({"version": version});
        args.output.print(&result, || format!("The schema is at version {version}."))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(&Distributed { version, workers, events_to_switch }: &Distributed) -> String {
    let workers = counted(workers as usize, "server");
    let done = format!("The schema is at version {version}, and distributed over {workers}.");
    match events_to_switch {
        0 => done,
        events => format!(
            "{done}\nOnly `{ENGINE}` runs on Citus: PATCH the strategy of {} to go on selling.",
            counted(events as usize, "event")
        ),
    }
}
