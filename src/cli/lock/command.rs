//! The command that runs under the lock, with every process that it starts. It stays in our
//! process group, so it can use the terminal, and Ctrl-C and Ctrl-Z reach it as usual.

use std::{ffi::OsString, io, process::Command, time::Duration};

use nix::{
    libc,
    sys::signal::{Signal, kill},
    unistd::{Pid, getpgid, getpgrp},
};
use sysinfo::{ProcessRefreshKind, RefreshKind, System};
use tokio::{
    signal::unix::{self, SignalKind},
    time::{sleep, timeout},
};

use super::signals::Received;

/// How long to wait for processes that have been killed.
const DYING: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

pub struct Supervised {
    pid: Pid,
    exit_code: Option<u8>,
    child_ended: unix::Signal,
}

impl Supervised {
    pub fn spawn(words: &[OsString]) -> io::Result<Self> {
        let child_ended = unix::signal(SignalKind::child())?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        #[cfg(target_os = "linux")]
        {
            use {nix::sys::prctl, std::os::unix::process::CommandExt};
            // A process whose parent ends becomes our child, so it can still be found and stopped.
            prctl::set_child_subreaper(true)?;
            // If we are killed the lock expires, and the command must not carry on without it.
            // SAFETY: one system call, which neither allocates nor locks.
            unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        }
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        Ok(Self { pid, exit_code: None, child_ended })
    }

    /// As a shell reports it: 128 plus the signal, if one ended the command.
    pub async fn exit_code(&mut self) -> u8 {
        loop {
            self.reap();
            if let Some(exit_code) = self.exit_code {
                return exit_code;
            }
            self.child_ended.recv().await;
        }
    }

    pub fn pass_on(&self, Received { signal, from_keyboard }: Received) {
        let in_our_group = |pid: &Pid| getpgid(Some(*pid)) == Ok(getpgrp());
        let receivers = match signal {
            // The terminal has sent it to the whole group.
            _ if from_keyboard && in_our_group(&self.pid) => Vec::new(),
            Signal::SIGUSR1 | Signal::SIGUSR2 => vec![self.pid],
            // A shell's children do its work, and it would leave them running.
            _ => self
                .family()
                .into_iter()
                .filter(|pid| *pid == self.pid || in_our_group(pid))
                .collect(),
        };
        send(signal, &receivers);
    }

    /// Asks the whole family to end, and kills what is left of it after `grace`.
    pub async fn stop(&mut self, grace: Duration) {
        let family = self.family();
        send(Signal::SIGTERM, &family);
        send(Signal::SIGCONT, &family);
        for (signal, limit) in [(None, grace), (Some(Signal::SIGKILL), DYING)] {
            let all_gone = async {
                while self.reap() {
                    signal.inspect(|signal| send(*signal, &self.family()));
                    sleep(POLL).await;
                }
            };
            timeout(limit, all_gone).await.ok();
        }
    }

    /// Collects the children that have ended, adopted ones too. True if some still run.
    fn reap(&mut self) -> bool {
        loop {
            let mut status = 0;
            // SAFETY: it only writes `status`. nix's own version fails on a real-time signal.
            match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) } {
                0 => return true,
                -1 => return false,
                pid if pid != self.pid.as_raw() => {}
                _ if libc::WIFEXITED(status) => {
                    self.exit_code = Some(libc::WEXITSTATUS(status) as u8)
                }
                _ => self.exit_code = Some(128 + libc::WTERMSIG(status) as u8),
            }
        }
    }

    /// All our descendants, parents first.
    fn family(&self) -> Vec<Pid> {
        let bare = ProcessRefreshKind::nothing().without_tasks();
        let Ok(system) = System::new_with_specifics(RefreshKind::nothing().with_processes(bare))
        else {
            return self.exit_code.is_none().then_some(self.pid).into_iter().collect();
        };
        let (mut family, mut next) = (vec![sysinfo::Pid::from_u32(std::process::id())], 0);
        while let Some(&parent) = family.get(next) {
            let children =
                system.processes().values().filter(|child| child.parent() == Some(parent));
            family.extend(children.map(sysinfo::Process::pid));
            next += 1;
        }
        family[1..].iter().map(|pid| Pid::from_raw(pid.as_u32() as i32)).collect()
    }
}

fn send(signal: Signal, receivers: &[Pid]) {
    receivers.iter().for_each(|pid| _ = kill(*pid, signal));
}
