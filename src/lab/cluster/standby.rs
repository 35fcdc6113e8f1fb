//! A synchronous standby of a launched Postgres, and its promotion.

use std::time::Duration;

use anyhow::Context;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, error::SqlState};

use super::{
    home::Home,
    postgres::{Folder, client},
    process::{Process, Running, end_of_log},
    programs::postgres_program,
};

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(60);

impl Process {
    /// Copies the primary and follows it. From then on the primary's commits wait for the copy.
    pub async fn standby(primary: &Self) -> anyhow::Result<Self> {
        let home = Home::new()?;
        let folder = Folder::create(&home.folder.path().join("postgres"))?;
        // The password goes by the environment, where other users cannot read it.
        let mut source = url::Url::parse(&primary.url)?;
        let password = source.password().unwrap_or_default().to_owned();
        source.set_password(None).ok();

        let (mut copy, path) = folder.command(&postgres_program("pg_basebackup")?)?;
        copy.env("PGPASSWORD", password).args(["--dbname", source.as_str()]);
        // The slot keeps what a standby has missed, even over a restart of the primary.
        copy.args(["--create-slot", &format!("--slot=standby_{}", home.port)]);
        copy.args(["--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--pgdata"]);
        copy.arg(path.join("data"));
        let exit_code =
            Running::spawn(copy, home.folder.path(), Signal::SIGKILL)?.exit_code().await?;
        anyhow::ensure!(
            exit_code == Some(0),
            "pg_basebackup failed:\n{}",
            end_of_log(home.folder.path())
        );

        let url =
            primary.url.replace(&format!(":{}/", primary.port()), &format!(":{}/", home.port));
        let recipe = folder.recipe("the standby", url, home.port, Signal::SIGQUIT, &[]);
        let standby = Self::launch(home, recipe).await?;

        let db = client(&primary.url).await?;
        db.batch_execute("ALTER SYSTEM SET synchronous_standby_names = '*'").await?;
        db.batch_execute("SELECT pg_reload_conf()").await?;
        let synchronous = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'";
        let caught_up = async {
            while db.query_typed(synchronous, &[]).await?.is_empty() {
                sleep(Duration::from_millis(10)).await;
            }
            // Commits wait only once the checkpointer has read the setting too.
            db.batch_execute("CHECKPOINT").await
        };
        timeout(CATCH_UP_TIMEOUT, caught_up).await.context("the standby did not catch up")??;
        Ok(standby)
    }

    /// Makes a standby the primary. It then waits for no standby of its own.
    pub async fn promote(&self) -> anyhow::Result<()> {
        let db = client(&self.url).await?;
        let promoted = async {
            is_true(&db, "SELECT pg_promote(wait => false)").await?;
            while is_true(&db, "SELECT pg_is_in_recovery()").await? {
                sleep(Duration::from_millis(10)).await;
            }
            anyhow::Ok(())
        };
        timeout(CATCH_UP_TIMEOUT, promoted).await.context("the standby was not promoted in time")?
    }
}

async fn is_true(standby: &Client, sql: &str) -> Result<bool, tokio_postgres::Error> {
    loop {
        match standby.query_typed_one(sql, &[]).await {
            // Replaying the last of the log cancels any statement whose snapshot is in its way.
            Err(error) if error.code() == Some(&SqlState::T_R_SERIALIZATION_FAILURE) => {}
            // A request to promote that was cancelled had got through.
            Err(error) if error.code() == Some(&SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE) => {
                return Ok(true);
            }
            row => return row?.try_get(0),
        }
    }
}
