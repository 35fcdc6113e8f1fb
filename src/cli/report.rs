//! `--report FILE`

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Context;

use crate::lab::{
    cluster::Cluster, compare::Ranking, grade::Grade, load::Row, scenario::Run, web::report,
};

#[derive(clap::Args)]
pub struct Report {
    /// Also write the results to one self-contained HTML file, with charts
    #[arg(long, env = "BOXOFFICE_REPORT", value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Report {
    /// Call this before the run, so that none is wasted.
    pub fn check(&self) -> anyhow::Result<()> {
        self.report.as_deref().map_or(Ok(()), |path| check_writable("report", path))
    }

    /// `cluster` is the one that the command launched, if it did.
    pub async fn flash_sales(&self, rows: &[Row], cluster: Option<&Cluster>) -> anyhow::Result<()> {
        self.write(report::render(rows, &[], command_line(), cluster)).await
    }

    pub async fn scenarios(&self, runs: &[Run], cluster: &Cluster) -> anyhow::Result<()> {
        self.write(report::render(&[], runs, command_line(), Some(cluster))).await
    }

    pub async fn rankings(
        &self,
        rankings: &[Ranking<'_>],
        cluster: &Cluster,
    ) -> anyhow::Result<()> {
        self.write(report::render_rankings(rankings, command_line(), cluster)).await
    }

    pub async fn grades(&self, grades: &[Grade]) -> anyhow::Result<()> {
        self.write(report::render_grades(grades, command_line())).await
    }

    async fn write(
        &self,
        html: impl Future<Output = askama::Result<String>>,
    ) -> anyhow::Result<()> {
        let Some(path) = &self.report else { return Ok(()) };
        save("report", path, &html.await?)
    }
}

/// A file that exists stays as it is.
pub fn check_writable(flag: &str, path: &Path) -> anyhow::Result<()> {
    let tried = match path.exists() {
        true => File::options().append(true).open(path).map(drop),
        false => File::create_new(path).and_then(|_| fs::remove_file(path)),
    };
    tried.with_context(|| cannot_write(flag, path))
}

pub fn save(flag: &str, path: &Path, content: &str) -> anyhow::Result<()> {
    fs::write(path, content).with_context(|| cannot_write(flag, path))?;
    eprintln!("The {flag} is in {}", std::path::absolute(path)?.display());
    Ok(())
}

fn cannot_write(flag: &str, path: &Path) -> String {
    format!("--{flag}: cannot write {}", path.display())
}

/// The command as it can be typed again. A report is handed on, so tokens are left out.
fn command_line() -> String {
    let arguments = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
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
