//! One self-contained HTML file with the results of a command, and what they were measured on.

use std::time::Duration;

use askama::Template;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{
    assets::SHARED_STYLES,
    draw::{Charts, Comparison, LINE_STYLES, Lane, LineChart, counted, grouped},
};
use crate::{
    domain::Verdict,
    lab::{cluster::Cluster, compare::Ranking, grade::Grade, load::Row, scenario::Run, table},
    lock::RedisLink,
};

const VERSION_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default, Template)]
#[template(path = "report.html")]
struct Report<'a> {
    summary: String,
    lanes: Vec<Lane<'a>>,
    charts: Option<Charts>,
    scenarios: Vec<Comparison<'a>>,
    rankings: &'a [Ranking<'a>],
    grades: &'a [Grade],
    facts: Vec<(&'static str, String)>,
}

/// `cluster` is `None` where the instances were not launched by this program.
pub async fn render(
    rows: &[Row],
    runs: &[Run],
    command: String,
    cluster: Option<&Cluster>,
) -> askama::Result<String> {
    let facts = facts(command, cluster).await;
    let scenarios: Vec<_> =
        runs.chunk_by(|a, b| a.name == b.name).map(|runs| Comparison { runs }).collect();
    let summary = match rows {
        [] => format!("{}, each run broken and fixed.", counted(scenarios.len(), "failure")),
        _ => summary(rows),
    };
    let report = Report {
        summary,
        lanes: rows.iter().map(Lane::finished).collect(),
        charts: (!rows.is_empty()).then(|| Charts::new(rows)),
        scenarios,
        facts,
        ..Report::default()
    };
    report.render()
}

pub async fn render_rankings(
    rankings: &[Ranking<'_>],
    command: String,
    cluster: &Cluster,
) -> askama::Result<String> {
    let summary = "Which strategy sells fastest, under which conditions. Every point was audited, \
                   and a cross marks one that is not safe there.";
    let facts = facts(command, Some(cluster)).await;
    Report { summary: summary.into(), rankings, facts, ..Report::default() }.render()
}

pub async fn render_grades(grades: &[Grade], command: String) -> askama::Result<String> {
    let passed = grades.iter().filter(|grade| grade.passed).count();
    let summary = format!("Passed {passed} of {}.", counted(grades.len(), "check"));
    let mut facts = facts(command, None).await;
    facts.retain(|(name, _)| *name != "Hardware");
    Report { summary, grades, facts, ..Report::default() }.render()
}

/// The chart of the rates, as an SVG file.
pub fn render_chart(ranking: &Ranking) -> askama::Result<String> {
    let [mut rates, ..] = LineChart::all(ranking);
    rates.stands_alone = true;
    rates.render()
}

async fn facts(command: String, cluster: Option<&Cluster>) -> Vec<(&'static str, String)> {
    let build = if cfg!(debug_assertions) { "debug" } else { "release" };
    let mut facts = vec![
        ("Command", command),
        ("Written", chrono::Utc::now().format("%Y-%m-%d %H:%M UTC").to_string()),
        ("boxoffice", format!("{}, a {build} build", env!("CARGO_PKG_VERSION"))),
    ];
    let role = match cluster {
        Some(cluster) => {
            facts.extend(versions(cluster).await);
            "The buyers, the instances and the servers all ran on it."
        }
        None => "The buyers ran on it. The instances and their servers were started separately.",
    };
    facts.push(("Hardware", format!("{}. {role}", hardware())));
    facts
}

fn summary(rows: &[Row]) -> String {
    let range = |noun: &str, figure: fn(&Row) -> usize| {
        let (least, most) = (rows.iter().map(figure).min(), rows.iter().map(figure).max());
        match (least.unwrap_or(0), most.unwrap_or(0)) {
            (least, most) if least == most => counted(most, noun),
            (least, most) => format!("{} to {}", grouped(least as i64), counted(most, noun)),
        }
    };
    let correct = || rows.iter().filter(|row| row.verdict == Verdict::Correct);
    let tallies = [
        ("Exact", correct().filter(|row| row.is_exact()).count()),
        (
            "Correct, with tickets left",
            correct().filter(|row| !row.is_exact() && !row.stopped).count(),
        ),
        ("Stopped early", correct().filter(|row| row.stopped).count()),
        ("Wrong", rows.len() - correct().count()),
    ];
    let tallies = tallies.iter().filter(|(_, count)| *count > 0);
    format!(
        "{} went after {} in each sale, with {} at once.{}",
        range("buyer", |row| row.buyers),
        range("ticket", |row| row.findings.capacity as usize),
        range("contender", |row| row.contenders),
        tallies
            .map(|(what, count)| format!(" {what}: {count} of {}.", counted(rows.len(), "sale")))
            .collect::<String>(),
    )
}

fn hardware() -> String {
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(wanted) else {
        return "Unknown".into();
    };
    format!(
        "{} of {}, {:.0} GiB of memory, {}",
        counted(std::thread::available_parallelism().map_or(1, usize::from), "core"),
        system.cpus().first().map_or(std::env::consts::ARCH, |cpu| cpu.brand().trim()),
        system.total_memory() as f64 / f64::from(1 << 30),
        System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.into()),
    )
}

/// As the running servers give them.
async fn versions(cluster: &Cluster) -> Vec<(&'static str, String)> {
    let mut versions = vec![("Postgres", ask(postgres_version(&cluster.postgres.url)).await)];
    if let Some(redis) = cluster.redis.iter().chain(&cluster.redlock).next() {
        versions.push(("Redis", ask(redis_version(&redis.url)).await));
    }
    if let Some(zookeeper) = &cluster.zookeeper {
        versions.push(("ZooKeeper", ask(zookeeper_version(&zookeeper.url)).await));
    }
    versions
}

async fn ask(version: impl Future<Output = Option<String>>) -> String {
    timeout(VERSION_TIMEOUT, version).await.ok().flatten().unwrap_or("gave no version".into())
}

async fn postgres_version(url: &str) -> Option<String> {
    let db = crate::store::connect(url).await.ok()?;
    db.query_typed_one("SHOW server_version", &[]).await.ok()?.try_get(0).ok()
}

async fn redis_version(url: &str) -> Option<String> {
    let info: String = RedisLink::new(url).ok()?.command(&redis::cmd("INFO")).await.ok()?;
    info.lines().find_map(|line| line.strip_prefix("redis_version:")).map(String::from)
}

async fn zookeeper_version(address: &str) -> Option<String> {
    let (mut socket, mut status) = (TcpStream::connect(address).await.ok()?, String::new());
    socket.write_all(b"srvr").await.ok()?;
    socket.read_to_string(&mut status).await.ok()?;
    status.strip_prefix("Zookeeper version: ")?.split(['-', ',']).next().map(String::from)
}
