//! The commands that were really sent for a claim, for a timeline to show.

use std::sync::Arc;

use parking_lot::Mutex;
use redis::{Arg, Cmd};

/// A UUID without its hyphens is this long.
const LONG_ID: usize = 32;
const SHORT_ID: usize = 6;

/// One command, with its values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sent {
    /// One line, with long ids shortened.
    pub summary: String,
    /// All of it, on as many lines as it takes.
    pub text: String,
}

impl Sent {
    pub fn new(line: &str, text: String) -> Self {
        Self { summary: shorten_ids(line), text }
    }

    /// A command that is short enough to be its own summary.
    pub fn line(line: String) -> Self {
        Self { summary: shorten_ids(&line), text: line }
    }

    /// As it would be typed into redis-cli.
    pub fn redis(command: &Cmd) -> Self {
        let words = command.args_iter().filter_map(|argument| match argument {
            Arg::Simple(bytes) => Some(word(bytes)),
            _ => None,
        });
        Self::line(words.collect::<Vec<_>>().join(" "))
    }
}

/// Clones share one list. A waiter adds the same commands again at each attempt.
#[derive(Clone, Debug, Default)]
pub struct Transcript(Arc<Mutex<Vec<Sent>>>);

impl Transcript {
    pub fn push(&self, sent: Sent) {
        self.0.lock().push(sent);
    }

    /// What has been sent since the last call, oldest first.
    pub fn take(&self) -> Vec<Sent> {
        std::mem::take(&mut self.0.lock())
    }
}

/// An argument, in quotes if it would not read as one word.
pub(super) fn word(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let breaks_word = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '"' | '\'');
    if text.is_empty() || text.contains(breaks_word) { format!("{text:?}") } else { text.into() }
}

/// A string literal without the indentation that the Rust around it gave it.
pub(super) fn unindented(code: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (first, rest) = code.trim().split_once('\n').unwrap_or((code.trim(), ""));
    let margin = rest.lines().map(indent).min().unwrap_or(0);
    rest.lines().fold(first.into(), |text: String, line| text + "\n" + &line[margin..])
}

fn shorten_ids(line: &str) -> String {
    let ends_id = |c: char| !c.is_ascii_hexdigit() && c != '-';
    let shorten = |piece: &str| {
        let (id, rest) = piece.split_at(piece.find(ends_id).unwrap_or(piece.len()));
        if id.len() < LONG_ID { piece.into() } else { format!("{}…{rest}", &id[..SHORT_ID]) }
    };
    line.split_inclusive(ends_id).map(shorten).collect()
}
