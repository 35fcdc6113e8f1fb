//! `boxoffice lock`: like flock(1), across machines.

mod command;
mod signals;
mod terminal;

use std::{ffi::OsString, io::ErrorKind, process::ExitCode, time::Duration};

use anyhow::Context;
use clap::builder::BoolishValueParser;

use crate::{
    backends::{Addresses, LockKind},
    domain::Text,
    lock::{self, Guard, Lease, Release},
    service::a_wait,
};
use command::Supervised;
use signals::Signals;
use terminal::SavedTerminal;

/// `EX_TEMPFAIL` in sysexits.h.
const NOT_HAD: u8 = 75;
/// A ZooKeeper session lasts as long as the lease, within these bounds.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);
const LONGEST_SESSION: Duration = Duration::from_secs(10);
/// How long to stay for a release that goes on in the background.
const SETTLE: Duration = Duration::from_millis(500);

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
    let exit_code = run_under_lock(args).await;
    lock::finish_releases(SETTLE).await;
    exit_code.map(ExitCode::from)
}

async fn run_under_lock(args: Args) -> anyhow::Result<u8> {
    let Args { backend, wait, shared, .. } = args;
    anyhow::ensure!(
        !shared || backend == LockKind::Zookeeper,
        "--shared needs --backend zookeeper"
    );
    let name = args.name.into_inner();
    let lease = args.lease.map_or(Lease::Renewed(args.watchdog), Lease::Fixed);
    let session = lease.duration().clamp(SHORTEST_SESSION, LONGEST_SESSION);
    let locks = args.addresses.locks(backend, session).await?;
    let mut signals = Signals::listen()?;

    let acquire = async {
        match shared {
            true => locks.try_lock_shared(&name, wait, lease).await,
            false => locks.try_lock(&name, wait, lease).await,
        }
    };
    let guard = tokio::select! {
        biased;
        received = signals.next() => return Ok(128 + received?.signal as u8),
        guard = acquire => guard.with_context(|| {
            let variable = backend.server().variable();
            format!("cannot ask for the lock: check that the server runs, and that {variable} is right")
        })?,
    };
    let Some(guard) = guard else {
        eprintln!("The lock {name:?} is held by someone else.");
        return Ok(NOT_HAD);
    };
    let exit_code = supervise(&args.command, &guard, &mut signals).await;
    let known_lost = guard.is_lost();
    match guard.release().await {
        _ if known_lost => {}
        Ok(Release::Released) => {}
        Ok(Release::NotHeld) => eprintln!("The lock may have been lost before the command ended."),
        Err(error) => eprintln!("Could not release the lock, which will expire by itself: {error}"),
    }
    exit_code
}

async fn supervise(words: &[OsString], guard: &Guard, signals: &mut Signals) -> anyhow::Result<u8> {
    let terminal = SavedTerminal::save();
    let mut command = match Supervised::spawn(words) {
        Ok(command) => command,
        Err(error) => {
            eprintln!("Cannot run {:?}: {error}", words[0]);
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    loop {
        tokio::select! {
            biased;
            () = guard.lost() => break,
            exit_code = command.exit_code() => return Ok(exit_code),
            received = signals.next() => command.pass_on(received?),
        }
    }
    command.stop().await;
    terminal.and_then(|terminal| terminal.restore().ok());
    eprintln!("The lock was lost or its lease ended, so the command was stopped.");
    Ok(NOT_HAD)
}
