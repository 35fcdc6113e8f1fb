//! From the grant to the release. The command's own exit code is a promise that it had the lock
//! from start to end.

use std::{
    ffi::OsString,
    io::{self, ErrorKind, Write},
    pin::pin,
    time::Duration,
};

use tokio::time::sleep;

use super::{command::Supervised, signals::Signals, terminal::SavedTerminal};
use crate::lock::{Guard, Lease, Release};

/// `EX_TEMPFAIL` in sysexits.h.
pub const NOT_HAD: u8 = 75;
/// The longest time between asking the command to stop and killing it.
const GRACE: Duration = Duration::from_secs(2);
/// No server tells us of a key or a row that was deleted, so we ask this often.
const CONFIRM_EVERY: Duration = Duration::from_secs(1);

pub async fn run_and_release(
    words: &[OsString],
    guard: Guard,
    signals: &mut Signals,
) -> anyhow::Result<u8> {
    if guard.time_left().is_zero() {
        say("The lock's lease was over by the time it was granted, so the command was not run.");
        return Ok(NOT_HAD);
    }
    let Some(exit_code) = supervise(words, &guard, signals).await? else {
        say("The lock was lost or its lease ended, so the command was stopped.");
        guard.release().await.ok();
        return Ok(NOT_HAD);
    };
    // A release whose reply is lost is sent again, and then finds no lock. So this is asked first.
    let (confirmed, released) = (guard.confirm().await, guard.release().await);
    if !confirmed.unwrap_or(!matches!(released, Ok(Release::NotHeld))) {
        say(&format!("The lock was lost while the command ran. Its exit code was {exit_code}."));
        return Ok(NOT_HAD);
    }
    if let Err(error) = released {
        say(&format!("Could not release the lock, which will expire by itself: {error}"));
    }
    Ok(exit_code)
}

/// The command's exit code, or `None` if it had to be stopped.
async fn supervise(
    words: &[OsString],
    guard: &Guard,
    signals: &mut Signals,
) -> io::Result<Option<u8>> {
    // If renewals stop getting through, the command is gone by the time the lock can pass on. A
    // fixed lease is the command's to the full.
    let grace = GRACE.min(guard.time_left() / 5);
    let (notice, grace) = match guard.claim().lease {
        Lease::Renewed(_) => (grace * 5 / 4, grace),
        Lease::Fixed(_) => (Duration::ZERO, GRACE),
    };
    let terminal = SavedTerminal::save();
    let mut command = match Supervised::spawn(words) {
        Ok(command) => command,
        Err(error) => {
            say(&format!("Cannot run {:?}: {error}", words[0]));
            return Ok(Some(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let mut denial = pin!(until_denied(guard));
    loop {
        tokio::select! {
            biased;
            () = guard.about_to_be_lost(notice) => break,
            exit_code = command.exit_code() => return Ok(Some(exit_code)),
            received = signals.next() => command.pass_on(received?),
            () = &mut denial => break,
        }
    }
    command.stop(grace).await;
    terminal.and_then(|terminal| terminal.restore().ok());
    Ok(None)
}

/// A server that does not answer is the watchdog's business.
async fn until_denied(guard: &Guard) {
    loop {
        sleep(CONFIRM_EVERY).await;
        if let Ok(false) = guard.confirm().await {
            return;
        }
    }
}

/// Unlike `eprintln!`, it does not panic if nobody reads, which would change the exit code.
pub fn say(message: &str) {
    writeln!(io::stderr(), "{message}").ok();
}
