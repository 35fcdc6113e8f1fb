//! Printing results and progress.

use std::io::{ErrorKind, Write};

use clap::builder::BoolishValueParser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

#[derive(clap::Args)]
pub struct Output {
    /// Print the result as one JSON value
    #[arg(long, env = "BOXOFFICE_JSON", value_parser = BoolishValueParser::new())]
    json: bool,
}

impl Output {
    pub fn print(
        &self,
        result: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        let text = if self.json { serde_json::to_string_pretty(result)? } else { for_people() };
        match writeln!(std::io::stdout(), "{text}") {
            // A reader such as `head` has seen enough.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => Ok(written?),
        }
    }
}

/// Drawn on stderr if that is a terminal, and cleared when it is dropped.
pub fn progress_bar(label: &str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{msg:24} {bar:32} {pos}/{len}, {eta} left")?;
    Ok(ProgressBar::new(0)
        .with_style(style)
        .with_message(label.to_owned())
        .with_finish(ProgressFinish::AndClear))
}
