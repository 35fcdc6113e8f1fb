//! Bringing the schema up to date: all that is pending in one transaction, or nothing.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::{Instant, sleep};

use super::{connection::Db, pool::Pool};
use crate::domain::Fault;

macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../migrations/", $name, ".sql")))),*]
    };
}

/// Each file's name and statements. Its version is its place here, from 1.
const MIGRATIONS: &[(&str, &str)] = files![
    "0001_locks",
    "0002_sales",
    "0003_jobs",
    "0004_shows_and_feed",
    "0005_reads",
    "0006_commit",
    "0007_place_order",
];

/// The version that has the lock table, and nothing of the sale.
pub const LOCK_TABLE_VERSION: i64 = 1;

/// The rows that release 0.1.0 left in `_sqlx_migrations`, which other applications use too.
const OURS_IN_SQLX: &str = "left(encode(checksum, 'hex'), 32) IN (
    '7801a89493249b2976cc99aa5bc4409a',
    'b9bd8126ad796f58b89b7e85c53b067a',
    '5e671a51b0ce3720546e324bcd068cb6')";

/// A migration may take as long as it needs. It may not fall silent, or wait long for a table,
/// because sales queue behind it meanwhile.
const BEGIN: &str = "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '2s';
                     SET LOCAL idle_in_transaction_session_timeout = '5s'";

/// Ends a long statement if we are stopped meanwhile, on the systems where Postgres can tell.
const WATCH_THE_CLIENT: &str = "DO $$ BEGIN SET LOCAL client_connection_check_interval = '1s';
                                      EXCEPTION WHEN invalid_parameter_value THEN END $$";

/// The advisory lock's key: "boxoffic" in ASCII.
const LOCK: i64 = 0x626f_786f_6666_6963;
const POLL: Duration = Duration::from_millis(100);
const WAIT_FOR_IDLE_HOLDER: Duration = Duration::from_secs(10);
const WAIT_FOR_BUSY_HOLDER: Duration = Duration::from_secs(3600);
const WAIT_FOR_CONNECTION: Duration = Duration::from_secs(60);
const ATTEMPTS: u32 = 5;

/// Applies the migrations up to `target`, and returns the schema's version. That may be higher:
/// in a rolling restart, the old release meets the schema of the new one.
pub(super) async fn up_to(pool: &Pool, target: i64) -> anyhow::Result<i64> {
    let target = target.min(MIGRATIONS.len() as i64);
    let mut attempt = 1;
    loop {
        let mut db = pool.get_by(Instant::now() + WAIT_FOR_CONNECTION).await?;
        if attempt == 1 && target > LOCK_TABLE_VERSION {
            check_fit_to_sell(&mut db).await?;
        }
        let Err(error) = migrate(&mut db, target).await else {
            return Ok(Ledger::read(&mut db).await?.version);
        };
        let passes = matches!(error.downcast_ref(), Some(Fault::Busy(_) | Fault::Unknown(_)));
        if !passes || attempt == ATTEMPTS {
            return Err(error.context("cannot migrate the database"));
        }
        tracing::warn!("the migration will be tried again: {error:#}");
        drop(db);
        sleep(Duration::from_secs(1)).await;
        attempt += 1;
    }
}

/// The settings that a transaction cannot override.
async fn check_fit_to_sell(db: &mut Db) -> anyhow::Result<()> {
    let ask = "SELECT current_setting('server_encoding'), current_setting('fsync')::bool";
    let found = db.read(ask, &[]).await?.remove(0);
    let (encoding, fsync): (&str, bool) = (found.try_get(0)?, found.try_get(1)?);
    // One name that cannot be stored would fail its whole batch. SQL_ASCII stores any bytes.
    anyhow::ensure!(
        matches!(encoding, "UTF8" | "SQL_ASCII"),
        "the database's encoding is {encoding}, which cannot hold every buyer's name: \
         point DATABASE_URL at one created with ENCODING 'UTF8'"
    );
    if !fsync {
        tracing::warn!("Postgres has fsync = off, so a power cut can lose acknowledged sales");
    }
    Ok(())
}

async fn migrate(db: &mut Db, target: i64) -> anyhow::Result<()> {
    if Ledger::read(db).await?.has_reached(target) {
        return Ok(());
    }
    begin_with_lock(db).await?;
    let ledger = Ledger::read(db).await?;
    if ledger.has_reached(target) {
        return Ok(db.rollback().await?);
    }
    run(db, &ledger.adoption()).await?;
    for (version, (name, sql)) in (1..=target.max(ledger.version)).zip(MIGRATIONS) {
        if version > ledger.version {
            tracing::info!(name, "migrating");
            run(db, sql).await.context(*name)?;
        }
        let record = "INSERT INTO boxoffice_migrations (version, name) VALUES ($1, $2)
                      ON CONFLICT DO NOTHING";
        db.write(record, &[&version, name]).await?;
    }
    Ok(db.commit().await?)
}

pub(super) async fn run(db: &mut Db, sql: &str) -> anyhow::Result<()> {
    let Err(error) = db.run_script(sql).await? else {
        return Ok(());
    };
    let Some(said) = error.as_db_error() else {
        return Err(error.into());
    };
    let message = said.message();
    Err(match said.code().code() {
        // A table, a type or a function of that name is there.
        "42P07" | "42710" | "42723" => anyhow!(
            "{message}, and it is not boxoffice's. Nothing was changed. Give boxoffice a role and \
             a schema of its own: CREATE SCHEMA boxoffice AUTHORIZATION the_role; \
             ALTER ROLE the_role SET search_path = boxoffice"
        ),
        // No right to, or no schema to create in.
        "42501" | "3F000" => anyhow!(
            "{message}: run `boxoffice migrate` first, as a role that owns the schema and its tables"
        ),
        "55P03" | "40P01" => Fault::Busy("a table that another transaction is using").into(),
        _ => anyhow!("{said}"),
    })
}

/// Instances that start together take turns. A waiter polls, so that it keeps no transaction
/// open, and none of a pooler's connections.
pub(super) async fn begin_with_lock(db: &mut Db) -> anyhow::Result<()> {
    let holder = "SELECT pid, coalesce(state LIKE 'idle%', false)
                  FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
                  WHERE locktype = 'advisory' AND granted AND datname = current_database()
                    AND (classid::bigint << 32 | objid::bigint) = $1";
    let started = Instant::now();
    let (mut last_busy, mut announced) = (started, None);
    loop {
        db.begin(BEGIN).await?;
        if db.read("SELECT WHERE pg_try_advisory_xact_lock($1)", &[&LOCK]).await?.len() == 1 {
            return run(db, WATCH_THE_CLIENT).await;
        }
        db.rollback().await?;
        if let Some(holder) = db.read(holder, &[&LOCK]).await?.first() {
            let (pid, is_idle): (i32, bool) = (holder.try_get(0)?, holder.try_get(1)?);
            let is_new = announced.replace(pid) != Some(pid);
            if is_new {
                tracing::info!(postgres_pid = pid, "waiting for the holder of the migration lock");
            }
            if is_new || !is_idle {
                last_busy = Instant::now();
            }
            anyhow::ensure!(
                last_busy.elapsed() < WAIT_FOR_IDLE_HOLDER
                    && started.elapsed() < WAIT_FOR_BUSY_HOLDER,
                "Postgres process {pid} does not let go of the migration lock. \
                 To end it: SELECT pg_terminate_backend({pid})"
            );
        }
        sleep(POLL).await;
    }
}

/// The record of what has been applied.
struct Ledger {
    version: i64,
    kept: Kept,
}

#[derive(PartialEq)]
enum Kept {
    Nowhere,
    InOurTable,
    InSqlx,
    /// Among another application's rows, whose next migration ours would break.
    InSharedSqlx,
}

impl Ledger {
    async fn read(db: &mut Db) -> Result<Self, Fault> {
        // A query of the catalogue sees a table that was committed a moment ago. A cached lookup
        // by name, such as `to_regclass`, may not.
        let tables = "SELECT relname = 'boxoffice_migrations'
                      FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid
                      WHERE nspname = ANY(current_schemas(false))
                        AND (relname = 'boxoffice_migrations' OR relname = '_sqlx_migrations'
                             AND has_table_privilege(pg_class.oid, 'SELECT'))
                      ORDER BY 1 DESC";
        let Some(table) = db.read(tables, &[]).await?.into_iter().next() else {
            return Ok(Self { version: 0, kept: Kept::Nowhere });
        };
        if table.try_get(0)? {
            let latest = "SELECT coalesce(max(version), 0) FROM boxoffice_migrations";
            let version = db.read(latest, &[]).await?[0].try_get(0)?;
            return Ok(Self { version, kept: Kept::InOurTable });
        }
        let latest = format!(
            "SELECT max(version) FILTER (WHERE {OURS_IN_SQLX}), bool_and({OURS_IN_SQLX})
             FROM _sqlx_migrations"
        );
        let found = db.read(&latest, &[]).await?.remove(0);
        Ok(match (found.try_get(0)?, found.try_get(1)?) {
            (None, _) => Self { version: 0, kept: Kept::Nowhere },
            (Some(version), Some(true)) => Self { version, kept: Kept::InSqlx },
            (Some(version), _) => Self { version, kept: Kept::InSharedSqlx },
        })
    }

    fn has_reached(&self, target: i64) -> bool {
        self.version >= target && self.kept != Kept::InSharedSqlx
    }

    /// Moves the ledger to our own table. Without its rows, release 0.1.0's `serve` tries to create
    /// tables that are there, and exits before it can sell. Its `lock` needs only version 1.
    fn adoption(&self) -> String {
        let create = "CREATE TABLE boxoffice_migrations (
                          version    bigint PRIMARY KEY,
                          name       text NOT NULL,
                          applied_at timestamptz NOT NULL DEFAULT now())";
        let delete = format!("DELETE FROM _sqlx_migrations WHERE {OURS_IN_SQLX}");
        match self.kept {
            Kept::InOurTable => String::new(),
            Kept::Nowhere => create.into(),
            Kept::InSqlx => format!("{create}; {delete} AND version > 1"),
            Kept::InSharedSqlx => format!("{create}; {delete}"),
        }
    }
}
