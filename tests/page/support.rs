//! Running `boxoffice up`, and waiting for things.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

use boxoffice::{
    http::Tokens,
    lab::{
        api::Api,
        cluster::{Cluster, Plan, Signal},
    },
};
use nix::{sys::signal::kill, unistd::Pid};

const BINARY: &str = env!("CARGO_BIN_EXE_boxoffice");
pub const TOKEN: &str = "the-admin-secret";
pub const STUDENTS: &[&str] = &["--students", "127.0.0.1:0"];

/// With none of the settings that the developer's shell may have.
pub fn boxoffice(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    for (name, _) in std::env::vars() {
        if name.starts_with("BOXOFFICE_") && name != "BOXOFFICE_ZOOKEEPER_CLASSPATH" {
            command.env_remove(name);
        }
    }
    command.args(arguments);
    command
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// What a command says when it refuses to run.
pub fn refusal(arguments: &[&str]) -> String {
    let output = boxoffice(arguments).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{}", stderr(&output));
    stderr(&output)
}

pub fn plan(instances: usize, token: Option<&str>) -> Plan {
    let tokens = Tokens { admin_token: token.map(String::from), sales_token: None };
    Plan { tokens, ..Plan::new(BINARY, instances) }
}

/// For a test that needs an oversell: each buyer stays between its read and its write until others
/// have read too.
pub fn with_work(mut plan: Plan) -> Plan {
    plan.flags.push("--work=10ms".into());
    plan
}

pub struct Up {
    child: Child,
    flags: Vec<String>,
    pub url: String,
    pub welcome: String,
}

impl Up {
    pub fn start(flags: &[&str]) -> Self {
        Self::start_at("127.0.0.1:0", flags)
    }

    fn start_at(address: &str, flags: &[impl ToString]) -> Self {
        let flags: Vec<String> = flags.iter().map(ToString::to_string).collect();
        let mut command = boxoffice(&["up", "--listen", address]);
        let child = command.args(&flags).stdout(Stdio::piped()).spawn().unwrap();
        let mut up = Self { child, flags, url: String::new(), welcome: String::new() };
        let mut stdout = BufReader::new(up.child.stdout.take().unwrap());
        while !up.welcome.contains("Ctrl-C") {
            assert_ne!(stdout.read_line(&mut up.welcome).unwrap(), 0, "`up` did not start");
        }
        up.url = up.welcome.split(' ').find(|word| word.starts_with("http://")).unwrap().into();
        up
    }

    pub fn attach(cluster: &Cluster) -> Self {
        Self::attach_with(cluster, &[])
    }

    pub fn attach_with(cluster: &Cluster, flags: &[&str]) -> Self {
        let mut flags = [flags, &["--url"]].concat();
        flags.extend(cluster.instances.iter().map(|instance| &*instance.url));
        flags.extend(cluster.plan.tokens.admin().into_iter().flat_map(|t| ["--admin-token", t]));
        Self::start(&flags)
    }

    /// After it was killed: the same command, at the same address.
    pub fn start_again(&mut self) {
        self.child.wait().unwrap();
        *self = Self::start_at(self.url.trim_start_matches("http://"), &self.flags);
    }

    pub fn student_link(&self) -> String {
        let link = self.welcome.lines().find_map(|line| line.strip_prefix("The student link is "));
        link.unwrap().into()
    }

    /// What a student's page can reach, with its key.
    pub fn student_api(&self) -> Api {
        let link = self.student_link();
        let (url, key) = link.split_once("?key=").unwrap();
        Api::new(url, Some(key)).unwrap()
    }

    pub fn api(&self) -> Api {
        Api::new(&self.url, None).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }
}

impl Drop for Up {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.signal(Signal::SIGINT);
            self.child.wait().unwrap();
        }
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(30)).await;
    }
}
