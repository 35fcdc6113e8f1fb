//! Starting somebody else's service, in any language, and ending all that it has started.

use std::{ffi::OsString, fs, process::Command, time::Duration};

use anyhow::{Context, bail};
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{net::TcpStream, time::sleep};

use super::{
    home::Home,
    process::{Process, Recipe},
};

const OUTPUT_LINES: usize = 20;

/// The command and whatever it forks, since a shell or npm only stands in front of the server.
pub struct UserCommand {
    process: Process,
    pub group: ProcessGroup,
}

impl UserCommand {
    /// Runs it in our folder and environment, with `PORT` and `variables`, and waits for the port.
    pub async fn start(
        words: &[OsString],
        variables: Vec<(&'static str, String)>,
    ) -> anyhow::Result<Self> {
        let (home, words) = (Home::new()?, words.to_vec());
        let port = home.port;
        let recipe = Recipe {
            name: "the command".into(),
            url: format!("http://127.0.0.1:{port}"),
            command: Box::new(move || {
                let (program, arguments) = words.split_first().context("no command is given")?;
                let mut command = Command::new(program);
                // Drivers read PGHOST and its kin, which could lead to somebody's real server.
                for (name, _) in std::env::vars_os() {
                    if name.as_encoded_bytes().starts_with(b"PG") {
                        command.env_remove(name);
                    }
                }
                command.args(arguments).env("PORT", port.to_string()).envs(variables.clone());
                Ok(command)
            }),
            // The wait comes below, once there is a group to end if it fails.
            answers: |_| Box::pin(async { true }),
            crash: Signal::SIGKILL,
            stop: Signal::SIGKILL,
        };
        let process = Process::launch(home, recipe).await?;
        let group = ProcessGroup(process.pid().context("the command is not running")? as i32);
        let mut started = Self { process, group };
        let listening = async {
            while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        let trouble = tokio::select! {
            () = listening => return Ok(started),
            ended = started.process.exit_code() => match ended {
                Ok(Some(code)) => format!("it exited with {code}"),
                Ok(None) => "a signal ended it".into(),
                Err(_) => "it is still running".into(),
            },
        };
        bail!(
            "the command did not listen on 127.0.0.1:{port}, the port in PORT: {trouble}\n{}",
            started.last_output()
        )
    }

    pub fn url(&self) -> &str {
        &self.process.url
    }

    pub fn last_output(&self) -> String {
        let log = self.process.log();
        let lines: Vec<&str> = log.lines().collect();
        match &lines[lines.len().saturating_sub(OUTPUT_LINES)..] {
            [] => "The command printed nothing.".into(),
            last => format!("The command's last output:\n    {}", last.join("\n    ")),
        }
    }
}

impl Drop for UserCommand {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.group.0), Signal::SIGKILL).ok();
    }
}

#[derive(Clone, Copy)]
pub struct ProcessGroup(i32);

impl ProcessGroup {
    /// Whether one of its threads is running, or waiting for a core or the disk. Only Linux tells.
    pub fn is_working(self) -> bool {
        let entries = |path: std::path::PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
        let is_member = |entry: &fs::DirEntry| {
            let id = entry.file_name().to_str().and_then(|name| name.parse().ok());
            id.is_some_and(|id| {
                nix::unistd::getpgid(Some(Pid::from_raw(id))) == Ok(Pid::from_raw(self.0))
            })
        };
        entries("/proc".into())
            .filter(is_member)
            .flat_map(|process| entries(process.path().join("task")))
            .filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok())
            .any(|stat| {
                stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['R', 'D']))
            })
    }
}
