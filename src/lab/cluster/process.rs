//! One server process that the lab owns: starting, signalling, restarting and stopping it.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{LazyLock, mpsc},
    time::Duration,
};

use anyhow::{Context, bail};
use futures_util::future::BoxFuture;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::time::{Instant, sleep};

use super::home::Home;

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// How to run one kind of server.
pub(super) struct Recipe {
    pub name: String,
    pub url: String,
    pub command: Box<dyn Fn() -> anyhow::Result<Command> + Send + Sync>,
    /// Given the URL.
    pub answers: fn(String) -> BoxFuture<'static, bool>,
    /// Ends it at once, with nothing flushed.
    pub crash: Signal,
    /// Ends it when it is dropped.
    pub stop: Signal,
}

pub struct Process {
    /// What clients connect to, with the password.
    pub url: String,
    child: Option<Running>,
    recipe: Recipe,
    home: Home,
}

impl Process {
    pub(super) async fn launch(home: Home, recipe: Recipe) -> anyhow::Result<Self> {
        let mut process = Self { url: recipe.url.clone(), child: None, recipe, home };
        process.restart().await?;
        Ok(process)
    }

    pub fn name(&self) -> &str {
        &self.recipe.name
    }

    pub fn port(&self) -> u16 {
        self.home.port
    }

    pub fn pid(&self) -> Option<u32> {
        self.child.as_ref().map(|running| running.child.id())
    }

    /// Its private folder, with what it stores in `data`.
    pub fn folder(&self) -> &Path {
        self.home.folder.path()
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        read_log(self.home.folder.path())
    }

    /// `SIGSTOP` freezes it and `SIGCONT` lets it go on.
    pub fn signal(&self, signal: Signal) {
        self.child.iter().for_each(|running| running.signal(signal));
    }

    /// Ends it with no chance to tidy up, and returns when it has gone.
    pub fn crash(&mut self) {
        if let Some(running) = &mut self.child {
            running.stop = self.recipe.crash;
        }
        self.child = None;
    }

    /// Makes a server that has crashed forget all that it stored.
    pub fn erase_data(&self) -> std::io::Result<()> {
        fs::remove_dir_all(self.home.folder.path().join("data"))
    }

    /// The exit code, once it has ended by itself or by a signal that it handles.
    pub async fn exit_code(&mut self) -> anyhow::Result<Option<i32>> {
        self.child.as_mut().context("it is not running")?.exit_code().await
    }

    /// Crashes it if it runs, starts it on the same port and files, and waits until it answers.
    pub async fn restart(&mut self) -> anyhow::Result<()> {
        self.crash();
        let Recipe { name, url, command, answers, crash, stop } = &self.recipe;
        let running =
            self.child.insert(Running::spawn(command()?, self.home.folder.path(), *crash)?);
        running.stop = *stop;
        let deadline = Instant::now() + START_TIMEOUT;
        while !answers(url.clone()).await {
            if running.child.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("{name} did not start:\n{}", end_of_log(self.home.folder.path()));
            }
            sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

/// A command that inherits no setting that could lead it to somebody's real servers.
pub fn clean_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "JAVA_HOME", "LD_LIBRARY_PATH", "RUST_LOG"];
    command
        .env_clear()
        .env("LC_ALL", "C")
        .envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|k| name == k)));
    command.current_dir("/");
    command
}

/// A child process, which ends when this is dropped.
pub(super) struct Running {
    child: Child,
    stop: Signal,
}

impl Running {
    /// On Linux the child also gets `last_resort` if the launcher itself is killed.
    pub fn spawn(mut command: Command, folder: &Path, last_resort: Signal) -> anyhow::Result<Self> {
        let log = File::options().create(true).append(true).open(folder.join("log"))?;
        // In its own group, it misses the terminal's Ctrl-C, and is stopped in order instead.
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        #[cfg(target_os = "linux")]
        // SAFETY: one system call, which neither allocates nor locks.
        unsafe {
            command.pre_exec(move || Ok(nix::sys::prctl::set_pdeathsig(last_resort)?));
        }
        let program = command.get_program().to_owned();
        let (reply, spawned) = mpsc::channel();
        SPAWNER.send((command, reply)).ok();
        let child = spawned.recv()?.with_context(|| format!("cannot run {}", program.display()))?;
        Ok(Self { child, stop: last_resort })
    }

    pub async fn exit_code(&mut self) -> anyhow::Result<Option<i32>> {
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            if let Some(status) = self.child.try_wait()? {
                return Ok(status.code());
            }
            sleep(Duration::from_millis(10)).await;
        }
        bail!("a process did not end within {START_TIMEOUT:?}")
    }

    fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).ok();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The id of a child that has been waited for may be another process's by now.
        if let Ok(None) = self.child.try_wait() {
            self.signal(self.stop);
            self.signal(Signal::SIGCONT);
            self.child.wait().ok();
        }
    }
}

type SpawnRequest = (Command, mpsc::Sender<std::io::Result<Child>>);

/// The parent-death signal follows the thread that spawned, so one that never ends does it.
static SPAWNER: LazyLock<mpsc::Sender<SpawnRequest>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel::<SpawnRequest>();
    std::thread::spawn(move || {
        requests.iter().for_each(|(mut command, reply)| drop(reply.send(command.spawn())))
    });
    sender
});

fn read_log(folder: &Path) -> String {
    String::from_utf8_lossy(&fs::read(folder.join("log")).unwrap_or_default()).into()
}

pub(super) fn end_of_log(folder: &Path) -> String {
    let log = read_log(folder);
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(8)..].join("\n")
}
