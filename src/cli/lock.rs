//! `boxoffice lock`: like flock(1), across machines.

use std::{
    ffi::OsString,
    io::{ErrorKind, IsTerminal},
    os::unix::process::ExitStatusExt,
    process::ExitCode,
    time::Duration,
};

use clap::builder::BoolishValueParser;
use futures_util::{StreamExt, stream};
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use crate::{
    backends::{Addresses, LockKind},
    domain::Text,
    lock::{Guard, Lease},
    service::a_wait,
};

/// `EX_TEMPFAIL` in sysexits.h.
const NOT_HAD: u8 = 75;
/// Between asking the command to stop and killing it.
const GRACE: Duration = Duration::from_secs(2);
const PASSED_ON: [Signal; 6] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

#[derive(clap::Args)]
#[command(after_help = "Exits as the command did, or with 75 if the lock was not had or was lost.")]
pub struct Args {
    /// Where the lock lives
    #[arg(long, env = "BOXOFFICE_BACKEND")]
    backend: LockKind,
    /// How long to wait for the lock
    #[arg(long, env = "BOXOFFICE_WAIT", default_value = "0s", value_parser = a_wait_or_none)]
    wait: Duration,
    /// End the lock, and the command, after this time [default: renew it while the command runs]
    #[arg(long, env = "BOXOFFICE_LEASE", value_parser = a_wait)]
    lease: Option<Duration>,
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
    let (name, lease) = (args.name.into_inner(), args.lease.map_or(Lease::default(), Lease::Fixed));
    let locks =
        args.addresses.locks(args.backend, lease.duration().min(Duration::from_secs(10))).await?;
    let mut listeners = Vec::new();
    for kind in PASSED_ON {
        let mut listener = signal(SignalKind::from_raw(kind as i32))?;
        listeners
            .push(stream::poll_fn(move |context| listener.poll_recv(context)).map(move |()| kind));
    }
    let mut signals = stream::select_all(listeners);

    let acquire = async {
        match args.shared {
            true => locks.try_lock_shared(&name, args.wait, lease).await,
            false => locks.try_lock(&name, args.wait, lease).await,
        }
    };
    let guard = tokio::select! {
        guard = acquire => guard?,
        Some(signal) = signals.next() => {
            // Time for the abandoned attempt to leave the queue.
            tokio::time::sleep(Duration::from_millis(100)).await;
            return Ok(ExitCode::from(128 + signal as u8));
        }
    };
    let Some(guard) = guard else {
        eprintln!("The lock {name:?} is held by someone else.");
        return Ok(ExitCode::from(NOT_HAD));
    };
    let exit_code = supervise(&args.command, &guard, signals).await;
    if let Err(error) = guard.release().await {
        eprintln!("Could not release the lock, which will expire by itself: {error}");
    }
    exit_code
}

async fn supervise(
    words: &[OsString],
    guard: &Guard,
    mut signals: impl StreamExt<Item = Signal> + Unpin,
) -> anyhow::Result<ExitCode> {
    let mut command = match Supervised::spawn(words) {
        Ok(command) => command,
        Err(error) => {
            eprintln!("Cannot run {:?}: {error}", words[0]);
            return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    loop {
        tokio::select! {
            status = command.child.wait() => {
                let status = status?;
                return Ok(ExitCode::from(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8));
            }
            Some(signal) = signals.next() => command.pass_on(signal),
            () = guard.lost() => break,
        }
    }
    eprintln!("The lock was lost, so the command is being stopped.");
    let family = command.family();
    family.iter().for_each(|pid| _ = kill(*pid, Signal::SIGTERM));
    let all_gone = async {
        command.child.wait().await.ok();
        while family.iter().any(|pid| kill(*pid, None).is_ok()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(GRACE, all_gone).await.is_err() {
        family.iter().chain(&command.family()).for_each(|pid| _ = kill(*pid, Signal::SIGKILL));
    }
    Ok(ExitCode::from(NOT_HAD))
}

struct Supervised {
    child: Child,
    /// It shares our process group, so that it can read from the terminal.
    on_terminal: bool,
}

impl Supervised {
    fn spawn(words: &[OsString]) -> std::io::Result<Self> {
        let (mut command, on_terminal) = (Command::new(&words[0]), std::io::stdin().is_terminal());
        command.args(&words[1..]);
        if !on_terminal {
            command.process_group(0);
        }
        // If we are killed the lock expires, and the command must not carry on without it.
        #[cfg(target_os = "linux")]
        // SAFETY: one system call, which neither allocates nor locks.
        unsafe {
            command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
        }
        Ok(Self { child: command.spawn()?, on_terminal })
    }

    fn pid(&self) -> Option<Pid> {
        self.child.id().map(|id| Pid::from_raw(id as i32))
    }

    fn pass_on(&self, signal: Signal) {
        let Some(pid) = self.pid() else { return };
        match self.on_terminal {
            // The terminal has sent its keys' signals to the command as well.
            true if matches!(signal, Signal::SIGINT | Signal::SIGQUIT) && is_in_foreground() => {}
            true => _ = kill(pid, signal),
            false => _ = killpg(pid, signal),
        }
    }

    /// The command and all its descendants: a shell's children do its work.
    fn family(&self) -> Vec<Pid> {
        let bare = sysinfo::RefreshKind::nothing()
            .with_processes(sysinfo::ProcessRefreshKind::nothing().without_tasks());
        let system = sysinfo::System::new_with_specifics(bare);
        let (mut family, mut next): (Vec<u32>, usize) = (self.child.id().into_iter().collect(), 0);
        while let Some(parent) = family.get(next).copied().map(sysinfo::Pid::from_u32) {
            let children = system
                .iter()
                .flat_map(|system| system.processes().values())
                .filter(|process| process.parent() == Some(parent));
            family.extend(children.map(|process| process.pid().as_u32()));
            next += 1;
        }
        family.into_iter().map(|id| Pid::from_raw(id as i32)).collect()
    }
}

fn is_in_foreground() -> bool {
    nix::unistd::tcgetpgrp(std::io::stdin()) == Ok(nix::unistd::getpgrp())
}
