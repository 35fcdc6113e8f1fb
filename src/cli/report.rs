//! `--report FILE`

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::lab::{cluster::Cluster, load::Row, scenario::Run, web::report};

#[derive(clap::Args)]
pub struct Report {
    /// Also write the results to one self-contained HTML file, with charts
    #[arg(long, env = "BOXOFFICE_REPORT", value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Report {
    /// Call this before the run, so that none is wasted. A file that exists stays as it is.
    pub fn check(&self) -> anyhow::Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        let tried = match path.exists() {
            true => File::options().append(true).open(path).map(drop),
            false => File::create_new(path).and_then(|_| fs::remove_file(path)),
        };
        tried.with_context(|| cannot_write(path))
    }

    /// `cluster` is the one that the command launched, if it did.
    pub async fn flash_sales(&self, rows: &[Row], cluster: Option<&Cluster>) -> anyhow::Result<()> {
        self.write(rows, &[], cluster).await
    }

    pub async fn scenarios(&self, runs: &[Run], cluster: &Cluster) -> anyhow::Result<()> {
        self.write(&[], runs, Some(cluster)).await
    }

    async fn write(
        &self,
        rows: &[Row],
        runs: &[Run],
        cluster: Option<&Cluster>,
    ) -> anyhow::Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let html = report::render(rows, runs, command_line(arguments), cluster).await?;
        fs::write(path, html).with_context(|| cannot_write(path))?;
        eprintln!("The report is in {}", std::path::absolute(path)?.display());
        Ok(())
    }
}

fn cannot_write(path: &Path) -> String {
    format!("--report: cannot write {}", path.display())
}

/// The command as it can be typed again. A report is handed on, so tokens are left out.
fn command_line(arguments: impl Iterator<Item = String>) -> String {
    let takes_token = |word: &str| word.starts_with("--") && word.ends_with("token");
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./:,".contains(c);
    let (mut line, mut previous) = (String::from("boxoffice"), String::new());
    for word in arguments {
        let shown = match word.split_once('=') {
            _ if takes_token(&previous) => "TOKEN".into(),
            Some((flag, _)) if takes_token(flag) => format!("{flag}=TOKEN"),
            _ if !word.is_empty() && word.chars().all(is_plain) => word.clone(),
            _ => format!("'{}'", word.replace('\'', r"'\''")),
        };
        line = format!("{line} {shown}");
        previous = if word.contains('=') { String::new() } else { word };
    }
    line
}
