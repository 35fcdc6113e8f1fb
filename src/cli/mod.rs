//! The command line: a file per command. Results go to stdout, progress and logs to stderr.

mod audit;
mod bench;
mod chaos;
mod compare;
mod demo;
mod explore;
mod grade;
mod load;
mod lock;
mod migrate;
mod output;
mod report;
mod scenario;
mod serve;
mod signals;
mod strategies;
mod up;
mod work;

use std::{io::IsTerminal, num::NonZeroUsize, process::ExitCode};

use clap::{Parser, Subcommand, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::Builder;
use tracing_subscriber::EnvFilter;

use crate::{
    lab::cluster,
    strategy::{self, Strategy},
};

const EXIT_CODES: &str = "\
Exit codes: 0 all behaved as promised (an unsafe strategy that oversells did),
1 a promise was broken, 2 bad usage or set-up.";

/// Shows how overselling happens, and proves how it is prevented. Start with `boxoffice demo`.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// How logs are written. RUST_LOG=boxoffice=debug adds a line per request
    #[arg(
        long,
        env = "BOXOFFICE_LOG_FORMAT",
        global = true,
        default_value = "text",
        value_name = "FORMAT",
        help_heading = "Process"
    )]
    log_format: LogFormat,
    /// Worker threads [default: half of the cores]
    #[arg(
        long,
        env = "BOXOFFICE_THREADS",
        global = true,
        value_name = "N",
        help_heading = "Process"
    )]
    threads: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Subcommand)]
enum Command {
    /// Race every strategy on a throwaway cluster, and show which oversell
    Demo(demo::Args),
    /// Keep a throwaway cluster running, with the API and the web page at one address
    Up(up::Args),
    /// Replay the classic locking failures step by step, broken and then fixed
    Scenario(scenario::Args),
    /// Run every ordering of two buyers' steps for the last ticket
    Explore(explore::Args),
    /// Test your own ticket service, in any language, for overselling
    Grade(grade::Args),
    /// Sell through random faults on a throwaway cluster, and audit the result
    Chaos(chaos::Args),
    /// Find the fastest strategy for your contention, latency and work
    Compare(compare::Args),
    /// Measure each strategy against Postgres's own rate
    Bench(bench::Args),
    /// Run one instance of the service
    Serve(Box<serve::Args>),
    /// Bring the database's schema up to date, so that instances need only row rights
    Migrate(migrate::Args),
    /// Run a flash sale against running instances, and audit it
    Load(load::Args),
    /// Check one event's counters against its orders
    Audit(audit::Args),
    /// Run a command while holding a distributed lock
    Lock(lock::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    start_logging(cli.log_format);
    // Each client is a file descriptor, and the usual soft limit is 1,024. A command under
    // `lock` must get the limit that its caller set.
    if !matches!(cli.command, Command::Lock(_))
        && let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE)
    {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536), hard).ok();
    }
    // The service mostly waits for Postgres. More threads than it needs only wake each other up.
    let half_the_cores =
        std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    let threads = cli.threads.map_or(half_the_cores, NonZeroUsize::get);
    let mut runtime = if threads == 1 && matches!(cli.command, Command::Serve(_)) {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    let runtime = runtime.worker_threads(threads).enable_all().build();
    runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(run(cli.command)))
        .unwrap_or_else(|error| {
            eprintln!("error: {}", causes(&error));
            ExitCode::from(2)
        })
}

/// Like `{error:#}`, less the causes that a library has already put into its own message.
fn causes(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = error.chain().map(ToString::to_string).collect();
    causes.dedup_by(|cause, effect| effect.ends_with(cause.as_str()));
    causes.join(": ")
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Up(args) => up::run(args).await,
        Command::Serve(args) => serve::run(*args).await,
        Command::Migrate(args) => interruptible(migrate::run(args)).await,
        Command::Load(args) => load::run(args).await,
        Command::Audit(args) => audit::run(args).await,
        Command::Lock(args) => lock::run(args).await,
        Command::Chaos(args) => interruptible(chaos::run(args)).await,
        Command::Compare(args) => compare::run(args).await,
        Command::Bench(args) => interruptible(bench::run(args)).await,
        Command::Scenario(args) => interruptible(scenario::run(args)).await,
        Command::Explore(args) => interruptible(explore::run(args)).await,
        Command::Grade(args) => interruptible(grade::run(args)).await,
    }
}

/// A signal drops the command, and with it every server that it has started.
async fn interruptible(
    command: impl Future<Output = anyhow::Result<ExitCode>>,
) -> anyhow::Result<ExitCode> {
    Ok(unless_interrupted(command).await?.unwrap_or(interrupted()))
}

/// `None` if a signal came first. For a command that then shows what it has finished.
async fn unless_interrupted<T>(
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<Option<T>> {
    tokio::select! {
        () = signals::stop_signal()? => Ok(None),
        finished = work => finished.map(Some),
    }
}

fn interrupted() -> ExitCode {
    ExitCode::from(130)
}

fn start_logging(format: LogFormat) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "boxoffice=info".into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}

fn exit_code(promises_kept: bool) -> ExitCode {
    if promises_kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// How many instances a throwaway cluster may have.
fn instance_count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=12).into()
}

/// The strategies whose servers are installed. Says which are left out, and how to get them.
fn runnable_strategies() -> anyhow::Result<Vec<&'static Strategy>> {
    if let Some(remedy) = cluster::missing(strategy::DEFAULT.needs) {
        anyhow::bail!(remedy);
    }
    let is_runnable = |strategy: &&Strategy| {
        let remedy = cluster::missing(strategy.needs);
        remedy.inspect(|remedy| eprintln!("Leaving out `{}`. {remedy}", strategy.name)).is_none()
    };
    Ok(strategy::ALL.iter().copied().filter(is_runnable).collect())
}
