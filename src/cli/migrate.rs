//! `boxoffice migrate`

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use serde_json::json;

use super::output::Output;
use crate::{
    shop::{Addresses, Server},
    store,
};

#[derive(clap::Args)]
pub struct Args {
    /// Postgres, as a role that owns the schema and its tables
    #[arg(long, env = "DATABASE_URL", hide_env_values = true, value_name = "URL")]
    database_url: Option<String>,
    /// Create only what `boxoffice lock` needs
    #[arg(long, env = "BOXOFFICE_LOCKS_ONLY", value_parser = BoolishValueParser::new())]
    locks_only: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let addresses = Addresses { database_url: args.database_url, ..Addresses::default() };
    let target = if args.locks_only { store::LOCK_TABLE_VERSION } else { i64::MAX };
    let version = store::migrate(addresses.require(Server::Postgres)?, target).await?;
    let result = json!({"version": version});
    args.output.print(&result, || format!("The schema is at version {version}."))?;
    Ok(ExitCode::SUCCESS)
}
