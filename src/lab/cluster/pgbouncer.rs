//! PgBouncer, with its default settings but for the pooling mode.

use std::fs;

use anyhow::Context;
use nix::sys::signal::Signal;
use url::Url;

use super::{
    home::Home,
    postgres::{Folder, client},
    process::{Process, Recipe},
    programs,
};

/// How long a client keeps a connection to the server.
#[derive(Clone, Copy)]
pub enum Pooling {
    Session,
    Transaction,
}

impl Process {
    /// In front of a launched Postgres, or of a proxy that leads to one.
    pub async fn pgbouncer(postgres_url: &str, pooling: Pooling) -> anyhow::Result<Self> {
        let (home, program) = (Home::new()?, programs::pgbouncer()?);
        let files = home.folder.path().join("pgbouncer");
        let folder = Folder::create(&files)?;
        let mut url = Url::parse(postgres_url)?;
        let server_port = url.port().context("the address of Postgres has no port")?;
        let user = format!(r#""{}" "{}""#, url.username(), url.password().unwrap_or_default());
        fs::write(files.join("users"), user + "\n")?;
        folder.hand_over(&files.join("users"))?;
        let port = home.port;
        url.set_port(Some(port)).ok();
        let pool_mode = match pooling {
            Pooling::Session => "session",
            Pooling::Transaction => "transaction",
        };
        let recipe = Recipe {
            name: "PgBouncer".into(),
            url: url.into(),
            command: Box::new(move || {
                let (mut command, path) = folder.command(&program)?;
                let settings = [
                    "[databases]",
                    &format!("* = host=127.0.0.1 port={server_port}"),
                    "[pgbouncer]",
                    "listen_addr = 127.0.0.1",
                    &format!("listen_port = {port}"),
                    "unix_socket_dir =",
                    "auth_type = scram-sha-256",
                    "server_login_retry = 0.5", // not 15 s, after Postgres was down
                    &format!("auth_file = {}", path.join("users").display()),
                    &format!("pool_mode = {pool_mode}\n"),
                ];
                fs::write(files.join("pgbouncer.ini"), settings.join("\n"))?;
                folder.hand_over(&files.join("pgbouncer.ini"))?;
                command.arg(path.join("pgbouncer.ini"));
                Ok(command)
            }),
            answers: |url| Box::pin(async move { client(&url).await.is_ok() }),
            crash: Signal::SIGKILL,
            stop: Signal::SIGKILL,
        };
        Self::launch(home, recipe).await
    }
}
