//! Starting Postgres, which refuses to run as root.

use std::{
    fs::{self, DirBuilder, File},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, chown},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Context;
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, FdFlag, Flock, FlockArg, fcntl},
    sys::signal::Signal,
    unistd::{Uid, User},
};
use tokio_postgres::{Client, NoTls};
use uuid::Uuid;

use super::{
    home::Home,
    process::{Process, Recipe, Running, clean_command, end_of_log},
    programs::postgres_program,
};

pub(super) struct Setup<'a> {
    pub name: &'a str,
    pub data_dir: Option<&'a Path>,
    /// Unless the data has one already.
    pub password: &'a str,
    pub flags: &'static [&'static str],
}

pub(super) fn new_password() -> String {
    Uuid::new_v4().simple().to_string()
}

impl Process {
    /// With a `data_dir`, the data stays there, and is used again if it is there already.
    pub async fn postgres(data_dir: Option<&Path>) -> anyhow::Result<Self> {
        Self::postgres_as(&Setup {
            name: "Postgres",
            data_dir,
            password: &new_password(),
            flags: &[],
        })
        .await
    }

    pub(super) async fn postgres_as(setup: &Setup<'_>) -> anyhow::Result<Self> {
        let (home, data_dir) = (Home::new()?, setup.data_dir);
        let path = std::path::absolute(data_dir.unwrap_or(home.folder.path()).join("postgres"))?;
        let folder = Folder::create(&path)
            .with_context(|| format!("cannot keep data in {}", path.display()))?;
        if !path.join("data").exists() {
            folder.initialise(home.folder.path(), setup.password, data_dir.is_some()).await?;
        }
        let password = fs::read_to_string(path.join("password"))
            .with_context(|| format!("{}/password", path.display()))?;
        let (password, port) = (password.trim(), home.port);
        let url =
            format!("postgres://boxoffice:{password}@127.0.0.1:{port}/postgres?sslmode=disable");
        // Throwaway data needs no checkpoint.
        let stop = if data_dir.is_some() { Signal::SIGINT } else { Signal::SIGQUIT };
        Self::launch(home, folder.recipe(setup.name, url, port, stop, setup.flags)).await
    }
}

/// Unlike the service's own connections, this takes a server that is read-only.
pub async fn client(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The files of a server that will not run as root. For Postgres: `password` and `data`.
pub(super) struct Folder {
    path: PathBuf,
    /// Who runs Postgres when we are root.
    user: Option<User>,
    /// Keeps other launchers out, from before initdb until Postgres has stopped.
    _in_use: Flock<File>,
}

impl Folder {
    pub fn create(path: &Path) -> anyhow::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let _in_use = match Flock::lock(File::open(path)?, FlockArg::LockExclusiveNonblock) {
            Err((_, Errno::EWOULDBLOCK)) => anyhow::bail!("another boxoffice is using it"),
            locked => locked.map_err(|(_, error)| error)?,
        };
        let user = if Uid::effective().is_root() {
            Some(User::from_name("nobody")?.context("no user `nobody`")?)
        } else {
            None
        };
        let folder = Self { path: path.into(), user, _in_use };
        folder.hand_over(path)?;
        Ok(folder)
    }

    /// How to run Postgres on this folder's data.
    pub fn recipe(
        self,
        name: &str,
        url: String,
        port: u16,
        stop: Signal,
        flags: &'static [&'static str],
    ) -> Recipe {
        Recipe {
            name: name.into(),
            url,
            command: Box::new(move || {
                let (mut command, path) = self.command(&postgres_program("postgres")?)?;
                command
                    .arg("-D")
                    .arg(path.join("data"))
                    .args(["-h127.0.0.1", &format!("-p{port}")]);
                command.args(["-cunix_socket_directories=", "-cmax_connections=300"]);
                // Postgres does not exit while a client that it is turning away stays silent.
                command.arg("-cauthentication_timeout=5s");
                command.arg("-cwal_retrieve_retry_interval=100ms"); // for a standby
                command.args(flags);
                Ok(command)
            }),
            answers: |url| Box::pin(async move { client(&url).await.is_ok() }),
            crash: Signal::SIGQUIT,
            stop,
        }
    }

    pub fn hand_over(&self, path: &Path) -> std::io::Result<()> {
        self.user
            .as_ref()
            .map_or(Ok(()), |user| chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw())))
    }

    /// The data gets its name last, so an interrupted start leaves nothing that looks complete.
    async fn initialise(
        &self,
        log_folder: &Path,
        password: &str,
        lasting: bool,
    ) -> anyhow::Result<()> {
        fs::remove_dir_all(self.path.join("unfinished")).ok();
        fs::write(self.path.join("password"), password)?;
        self.hand_over(&self.path.join("password"))?;

        let (mut command, path) = self.command(&postgres_program("initdb")?)?;
        command.arg("-D").arg(path.join("unfinished")).arg("--pwfile").arg(path.join("password"));
        command
            .args(["-Uboxoffice", "-Ascram-sha-256", "-EUTF8", "--locale=C"])
            .args((!lasting).then_some("--no-sync"));
        let exit_code = Running::spawn(command, log_folder, Signal::SIGINT)?.exit_code().await?;
        anyhow::ensure!(exit_code == Some(0), "initdb failed:\n{}", end_of_log(log_folder));
        fs::rename(self.path.join("unfinished"), self.path.join("data"))?;
        if lasting {
            File::open(self.path.join("password"))?.sync_all()?;
            File::open(&self.path)?.sync_all()?;
        }
        Ok(())
    }

    /// A command, and this folder's path as that command must spell it. `nobody` may not be let
    /// through the folders above, such as root's home, so it is handed the folder already open.
    pub fn command(&self, program: &Path) -> anyhow::Result<(Command, PathBuf)> {
        let mut command = clean_command(program);
        let Some(user) = &self.user else {
            return Ok((command, self.path.clone()));
        };
        let open = File::open(&self.path)?;
        let path = format!("/proc/self/fd/{}", open.as_raw_fd());
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        // SAFETY: one system call, which neither allocates nor locks.
        unsafe {
            command
                .pre_exec(move || Ok(fcntl(&open, FcntlArg::F_SETFD(FdFlag::empty())).map(drop)?));
        }
        Ok((command, path.into()))
    }
}
