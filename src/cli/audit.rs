//! `boxoffice audit`

use std::process::ExitCode;

use anyhow::Context;
use comfy_table::Cell;
use uuid::Uuid;

use super::{exit_code, load::AdminToken, output::Output};
use crate::{
    domain::{Audit, Verdict},
    lab::table::{table, verdict_cell},
};

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if the books are correct, and with 1 if they are not.")]
pub struct Args {
    /// Any instance, such as http://127.0.0.1:8080
    #[arg(long, env = "BOXOFFICE_URL")]
    url: String,
    #[command(flatten)]
    token: AdminToken,
    /// The event to check
    #[arg(value_parser = an_event_id)]
    event_id: Uuid,
    #[command(flatten)]
    output: Output,
}

fn an_event_id(text: &str) -> anyhow::Result<Uuid> {
    text.trim().parse().context("an event's id is a UUID, and GET /events lists them")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = format!("/events/{}/audit", args.event_id);
    let audit: Audit = args.token.api(&args.url)?.get(&path).await.map_err(AdminToken::advise)?;
    args.output.print(&audit, || {
        let header =
            ["verdict", "capacity", "sold", "held", "remaining", "oversold", "drift", "orders"];
        let Audit { capacity, sold, held, remaining, oversold, drift, orders, .. } = audit;
        let counts = [capacity, sold, held, remaining, oversold, drift, orders].map(Cell::new);
        let row: Vec<Cell> = [verdict_cell(audit.verdict)].into_iter().chain(counts).collect();
        table(&header, &[1, 2, 3, 4, 5, 6, 7]).add_row(row).to_string()
    })?;
    Ok(exit_code(audit.verdict == Verdict::Correct))
}
