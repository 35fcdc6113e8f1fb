//! `boxoffice serve` with an environment of the test's choosing, which the launcher does not allow.

use std::{
    fs,
    process::{Child, Command},
};

use boxoffice::lab::api::Api;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{BINARY, eventually};

pub struct Serve {
    child: Child,
    log: NamedTempFile,
}

impl Serve {
    pub fn spawn(environment: &[(&str, &str)]) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new(BINARY);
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

    /// What it printed as it refused to start.
    pub async fn refusal(mut self) -> String {
        eventually("it exits", async || self.child.try_wait().unwrap().is_some()).await;
        assert_eq!(self.child.wait().unwrap().code(), Some(2), "{}", self.log());
        self.log()
    }
}

impl Drop for Serve {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
