//! The lab's own parts: the checker, the launcher, and the commands that are built on them.

mod checker;
mod commands;
mod compare;
mod launcher;
mod liars;

use std::process::{Output, Stdio};

use serde_json::Value;
use tokio::process::Command;

const BINARY: &str = env!("CARGO_BIN_EXE_boxoffice");

fn boxoffice(words: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(words.split_whitespace()).stdin(Stdio::null()).kill_on_drop(true);
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("BOXOFFICE_")) {
        if name != "BOXOFFICE_ZOOKEEPER_CLASSPATH" {
            command.env_remove(name);
        }
    }
    command
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// The JSON that a command printed, given that it exited with `code`.
#[track_caller]
fn printed(output: &Output, code: i32) -> Value {
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(code), "{}{stdout}", stderr(output));
    serde_json::from_str(&stdout).unwrap()
}
