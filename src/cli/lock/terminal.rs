//! An editor or a shell that is killed leaves the terminal in its own mode, often with no echo.

use std::fs::File;

use nix::{
    sys::{
        signal::{SigSet, Signal, killpg},
        termios::{SetArg, Termios, tcgetattr, tcsetattr},
    },
    unistd::{getpgrp, tcgetpgrp, tcsetpgrp},
};

pub struct SavedTerminal {
    terminal: File,
    mode: Termios,
}

impl SavedTerminal {
    /// `None` unless we run in the foreground of a terminal.
    pub fn save() -> Option<Self> {
        let terminal = File::open("/dev/tty").ok().filter(|tty| tcgetpgrp(tty) == Ok(getpgrp()))?;
        Some(Self { mode: tcgetattr(&terminal).ok()?, terminal })
    }

    pub fn restore(self) -> nix::Result<()> {
        let foreground = tcgetpgrp(&self.terminal)?;
        // We were sent to the background, and the terminal is another program's now.
        if foreground != getpgrp() && killpg(foreground, None).is_ok() {
            return Ok(());
        }
        // A shell that was our command has taken the terminal, and asking for it would stop us.
        SigSet::from(Signal::SIGTTOU).thread_block()?;
        tcsetpgrp(&self.terminal, getpgrp())?;
        tcsetattr(&self.terminal, SetArg::TCSANOW, &self.mode)
    }
}
