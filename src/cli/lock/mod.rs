//! `boxoffice lock`: like flock(1), across machines.

mod command;
mod holding;
mod signals;
mod terminal;

use std::{ffi::OsString, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::builder::BoolishValueParser;

use crate::{
    cli::serve::a_wait,
    domain::Text,
    lock::{self, Claim, Lease, Locks},
    shop::{Addresses, LockKind},
};
use holding::{NOT_HAD, run_and_release, say};
use signals::Signals;

/// A ZooKeeper session lasts as long as the lease, within these bounds.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);
const LONGEST_SESSION: Duration = Duration::from_secs(10);
/// How long to stay for a release that goes on in the background.
const LINGER: Duration = Duration::from_millis(500);

const EXAMPLE: &str = "\
Example:
  REDIS_URL=redis://127.0.0.1 boxoffice lock --backend redis --wait 1min backup -- ./backup.sh

Exits as the command did, or with 75 if the lock was not had or was lost.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// Where the lock lives
    #[arg(long, env = "BOXOFFICE_BACKEND")]
    backend: LockKind,
    /// How long to wait for the lock, such as 500ms or 1min
    #[arg(long, env = "BOXOFFICE_WAIT", default_value = "0s", value_name = "DURATION", value_parser = a_wait_or_none)]
    wait: Duration,
    /// End the lock, and the command, after this time [default: renew it while the command runs]
    #[arg(long, env = "BOXOFFICE_LEASE", value_name = "DURATION", value_parser = a_wait)]
    lease: Option<Duration>,
    /// Without --lease: how long the lock outlives a holder that dies
    #[arg(long, env = "BOXOFFICE_WATCHDOG", default_value = "30s", value_name = "DURATION", value_parser = a_wait)]
    watchdog: Duration,
    /// Share the lock with other readers (ZooKeeper only)
    #[arg(long, env = "BOXOFFICE_SHARED", value_parser = BoolishValueParser::new())]
    shared: bool,
    /// The lock's name
    name: Text,
    /// The command and its arguments. No shell is involved
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    addresses: Addresses,
}

fn a_wait_or_none(text: &str) -> anyhow::Result<Duration> {
    if humantime::parse_duration(text.trim())?.is_zero() {
        Ok(Duration::ZERO)
    } else {
        a_wait(text)
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !args.shared || args.backend == LockKind::Zookeeper,
        "--shared needs --backend zookeeper"
    );
    let session = args.lease.unwrap_or(args.watchdog).clamp(SHORTEST_SESSION, LONGEST_SESSION);
    let locks = args.addresses.locks(args.backend, session).await?;
    let mut signals = Signals::listen()?;
    let exit_code = run_under_lock(args, locks, &mut signals).await;
    lock::finish_releases(LINGER).await;
    let exit_code = exit_code?;
    signals.end_if_interrupted(exit_code)?;
    Ok(exit_code.into())
}

async fn run_under_lock(args: Args, locks: Locks, signals: &mut Signals) -> anyhow::Result<u8> {
    let name = args.name.into_inner();
    let lease = args.lease.map_or(Lease::Renewed(args.watchdog), Lease::Fixed);
    let claim = Claim { shared: args.shared, ..Claim::new(&name, lease) };
    let guard = tokio::select! {
        biased;
        received = signals.next() => return Ok(128 + received?.signal as u8),
        guard = locks.try_claim(claim, args.wait) => guard.with_context(|| {
            let variable = args.backend.server().variable();
            format!("cannot ask for the lock: check that the server runs, and that {variable} is right")
        })?,
    };
    match guard {
        Some(guard) => run_and_release(&args.command, guard, signals).await,
        None => {
            say(&format!("The lock {name:?} is held by someone else."));
            Ok(NOT_HAD)
        }
    }
}
