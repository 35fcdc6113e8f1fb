//! Stepping, the scenarios and `explore`, on real servers.

mod explore;
mod scenarios;
mod stepping;
mod timelines;

use std::process::{Command, Output};

const BINARY: &str = env!("CARGO_BIN_EXE_boxoffice");

fn boxoffice(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments.split_whitespace());
    command
}

/// Its stdout and stderr, once it has ended with this exit code.
fn ends_with(code: i32, command: &mut Command) -> (String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(status.code(), Some(code), "{stdout}\n{stderr}");
    (stdout, stderr)
}

fn json_of(arguments: &str) -> serde_json::Value {
    serde_json::from_str(&ends_with(0, boxoffice(arguments).arg("--json")).0).unwrap()
}
