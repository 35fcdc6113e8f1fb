//! The signals to pass on, and who sent them. Tokio's listener does not tell the sender, and it
//! matters: the command gets a Ctrl-C from the terminal itself, but a `kill -INT` only from us.

use std::{ffi::c_int, io};

use futures_util::{FutureExt, StreamExt};
use nix::sys::signal::{Signal, Signal::*};
use signal_hook::{iterator::exfiltrator::WithRawSiginfo, low_level::emulate_default_handler};
use signal_hook_tokio::SignalsInfo;

use crate::cli::signals::is_ignored;

pub struct Signals {
    incoming: SignalsInfo<WithRawSiginfo>,
    saw_ctrl_c: bool,
}

pub struct Received {
    pub signal: Signal,
    pub from_keyboard: bool,
}

impl Signals {
    /// One that our caller ignores, as nohup(1) and a script's `&` do, stays ignored: by us, and
    /// by the command, which inherits that.
    pub fn listen() -> io::Result<Self> {
        let signals = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2].map(|s| s as c_int);
        let incoming = SignalsInfo::new(signals.into_iter().filter(|signal| !is_ignored(*signal)))?;
        Ok(Self { incoming, saw_ctrl_c: false })
    }

    pub async fn next(&mut self) -> io::Result<Received> {
        let info = self.incoming.next().await.ok_or(io::ErrorKind::BrokenPipe)?;
        let signal = Signal::try_from(info.si_signo)?;
        #[cfg(target_os = "linux")]
        let from_kernel = info.si_code > 0;
        #[cfg(not(target_os = "linux"))]
        let from_kernel = info.si_pid == 0;
        self.saw_ctrl_c |= from_kernel && signal == SIGINT;
        Ok(Received { signal, from_keyboard: from_kernel && matches!(signal, SIGINT | SIGQUIT) })
    }

    /// If Ctrl-C ended the command or the wait, ends this process by the same signal. After a mere
    /// exit code of 130, bash would go on with the rest of its script.
    pub fn end_if_interrupted(mut self, exit_code: u8) -> io::Result<()> {
        // The command may have ended of it before our own copy was read.
        while let Some(Ok(_)) = self.next().now_or_never() {}
        match self.saw_ctrl_c && exit_code == 128 + SIGINT as u8 {
            true => emulate_default_handler(SIGINT as c_int),
            false => Ok(()),
        }
    }
}
