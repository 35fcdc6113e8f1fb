//! The signals that ask a command to stop.

use std::{ffi::c_int, mem::MaybeUninit, ptr};

use nix::libc;
use tokio::signal::unix::{SignalKind, signal};

/// The handlers are in place when this returns, before the future is first polled.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // nohup(1) has set a hangup to be ignored, and a handler would undo that.
    let mut hangup =
        (!is_ignored(libc::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}

pub fn is_ignored(signal: c_int) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only reads the present one, and zeroes are a valid action.
    unsafe {
        libc::sigaction(signal, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
