//! A child process to talk to, line by line.

use std::process::Stdio;

use nix::{
    sys::signal::{SigHandler, Signal, kill, signal},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::{BINARY, soon};

pub struct Program {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Program {
    /// It inherits no server address.
    pub fn start(words: &[&str], variables: &[(&str, &str)]) -> Self {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.envs(variables.iter().copied()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // These are ignored if the tests run in the background or under nohup.
        let heed = || [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGHUP].into_iter();
        // SAFETY: only system calls, which install no handler.
        unsafe {
            command.pre_exec(move || {
                Ok(heed().try_for_each(|it| signal(it, SigHandler::SigDfl).map(drop))?)
            });
        }
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{}: {error}", words[0]));
        let input = child.stdin.take().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, input, output }
    }

    pub async fn send(&mut self, text: &str) {
        self.input.write_all(text.as_bytes()).await.unwrap();
    }

    pub async fn line(&mut self) -> String {
        match soon("a line of output", self.output.next_line()).await.unwrap() {
            Some(line) => line,
            None => panic!("it ended early: {:?}", self.end().await),
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id().unwrap() as i32), signal).unwrap();
    }

    /// The exit code, and what was written to stderr.
    pub async fn end(&mut self) -> (Option<i32>, String) {
        let (mut stderr, mut errors) = (self.child.stderr.take().unwrap(), String::new());
        let status = soon("the program's end", self.child.wait()).await.unwrap();
        soon("the end of stderr", stderr.read_to_string(&mut errors)).await.unwrap();
        (status.code(), errors)
    }

    pub async fn ends_with(&mut self, exit_code: i32, message: &str) {
        let (code, errors) = self.end().await;
        assert_eq!(code, Some(exit_code), "{errors}");
        assert!(errors.contains(message) && errors.is_empty() == message.is_empty(), "{errors}");
    }
}

/// A zombie does not count: nobody may be there to collect it.
pub fn is_running(pid: &str) -> bool {
    let pid: u32 = pid.parse().unwrap();
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// A program that is `boxoffice` with its clock ten minutes ahead, and the folder that holds it.
pub async fn clock_ahead() -> (String, TempDir) {
    // `faketime` itself would stand between us and the process, so only its library is used.
    let words = ["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"];
    let mut faketime = Program::start(&words, &[]);
    let library = faketime.line().await;
    faketime.ends_with(0, "").await;
    let script = format!(
        "#!/bin/sh\nexec env LD_PRELOAD='{library}' FAKETIME=+10m FAKETIME_DONT_FAKE_MONOTONIC=1 \
         '{BINARY}' \"$@\""
    );
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("boxoffice").display().to_string();
    // Written by another process: a file that one of our threads has open cannot be run.
    let write = r#"echo "$1" > "$2" && chmod +x "$2""#;
    Program::start(&["sh", "-c", write, "sh", &script, &path], &[]).ends_with(0, "").await;
    (path, folder)
}
