//! `boxoffice serve` with an environment of the test's choosing, which the launcher does not allow.

use std::{
    fs,
    process::{Child, Command},
};

use boxoffice::lab::api::Api;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{BINARY, eventually};

pub struct Serve {
    child: Child,
    log: NamedTempFile,
}

impl Serve {
    pub fn spawn(environment: &[(&str, &str)]) -> Self {
        Self::spawn_as(Command::new(BINARY), environment)
    }

    /// `command` runs the binary, and gets `serve` as its last argument.
    pub fn spawn_as(mut command: Command, environment: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.arg("serve").env_clear().stderr(log.reopen().unwrap());
        command.envs([("BOXOFFICE_LISTEN", "127.0.0.1:0"), ("BOXOFFICE_LOG_FORMAT", "json")]);
        Self { child: command.envs(environment.iter().copied()).spawn().unwrap(), log }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// The first line of the log that has this value in this field.
    pub async fn logged(&self, field: &str, value: &str) -> Value {
        let find = || {
            let parse = |line: &str| serde_json::from_str::<Value>(line).ok();
            self.log().lines().filter_map(parse).find(|line| line[field] == value)
        };
        eventually(&format!("{value} is logged"), async || find().is_some()).await;
        find().unwrap()
    }

    pub async fn api(&self, token: Option<&str>) -> Api {
        let listening = self.logged("message", "listening").await;
        Api::new(listening["address"].as_str().unwrap(), token).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("it exits", async || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap().code()
    }

    /// What it printed as it refused to start.
    pub async fn refusal(mut self) -> String {
        assert_eq!(self.exit_code().await, Some(2), "{}", self.log());
        self.log()
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
