//! The signals to pass on, and who sent them. Tokio's listener does not tell the sender, and it
//! matters: the command gets a Ctrl-C from the terminal itself, but a `kill -INT` only from us.

use std::{
    ffi::{c_int, c_void},
    io,
    os::fd::IntoRawFd,
    sync::atomic::{AtomicI32, Ordering::SeqCst},
};

use nix::{
    libc,
    sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, Signal::*, sigaction},
};
use tokio::{io::AsyncReadExt, net::UnixStream};

const FROM_KERNEL: u8 = 0x80;

/// The handler writes a byte here for each signal. It stays open until the process ends.
static OUTBOX: AtomicI32 = AtomicI32::new(-1);

pub struct Signals(UnixStream);

pub struct Received {
    pub signal: Signal,
    pub from_keyboard: bool,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let (inbox, outbox) = UnixStream::pair()?;
        OUTBOX.store(outbox.into_std()?.into_raw_fd(), SeqCst);
        let action =
            SigAction::new(SigHandler::SigAction(note), SaFlags::SA_RESTART, SigSet::empty());
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2] {
            // SAFETY: the handler makes one system call, which neither allocates nor locks.
            let before = unsafe { sigaction(signal, &action) }?;
            if signal == SIGHUP && matches!(before.handler(), SigHandler::SigIgn) {
                // SAFETY: this only puts back what nohup(1) set, for the command to inherit.
                unsafe { sigaction(signal, &before) }?;
            }
        }
        Ok(Self(inbox))
    }

    pub async fn next(&mut self) -> io::Result<Received> {
        let byte = self.0.read_u8().await?;
        let signal = Signal::try_from(c_int::from(byte & !FROM_KERNEL))?;
        let from_keyboard = byte & FROM_KERNEL != 0 && matches!(signal, SIGINT | SIGQUIT);
        Ok(Received { signal, from_keyboard })
    }
}

extern "C" fn note(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and write(2) may be called from a handler.
    unsafe {
        let from_kernel =
            if cfg!(target_os = "linux") { (*info).si_code > 0 } else { (*info).si_pid() == 0 };
        let byte = signal as u8 | if from_kernel { FROM_KERNEL } else { 0 };
        libc::write(OUTBOX.load(SeqCst), (&raw const byte).cast(), 1);
    }
}
