//! `boxoffice audit`

use std::process::ExitCode;

use comfy_table::Cell;
use uuid::Uuid;

use super::{exit_code, load::AdminToken, output::Output};
use crate::{
    domain::{Audit, Verdict},
    lab::table::{table, verdict_cell},
};

#[derive(clap::Args)]
pub struct Args {
    /// Any instance
    #[arg(long, env = "BOXOFFICE_URL")]
    url: String,
    #[command(flatten)]
    token: AdminToken,
    /// The event to check
    event_id: Uuid,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let audit: Audit =
        args.token.api(&args.url)?.get(&format!("/events/{}/audit", args.event_id)).await?;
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
