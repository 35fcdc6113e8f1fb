//! One open connection to a Postgres that can sell.

use std::{
    collections::HashMap,
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, anyhow};
use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};
use tokio_postgres::{
    AsyncMessage, Client, Error, Row, Statement,
    error::{Severity, SqlState},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    address::{Address, Server},
    cancel,
    citus::Citus,
    param::{Params, bind},
    pooler,
};

const OLDEST_POSTGRES: i32 = 14;
const EXAMINE_AFTER_IDLE: Duration = Duration::from_millis(100);
const EXAMINE_EVERY: Duration = Duration::from_secs(5);
const EXAMINE_TIMEOUT: Duration = Duration::from_millis(500);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the warnings come from that make a commit doubtful. Their words follow `lc_messages`.
const DOUBTS: [&str; 3] = [
    "SyncRepWaitForLSN", // the wait for the synchronous standby was cancelled
    "FinishRemoteTransactionCommit", // a Citus worker did not answer its COMMIT
    "DefaultCitusNoticeReceiver", // a worker's own warning, which may be either of those
];

pub(super) struct Link {
    pub client: Client,
    pub last_used: Instant,
    last_examined: Instant,
    /// False while a reply is awaited or a transaction is open.
    pub at_rest: bool,
    /// Whether the server's defaults suit a statement that is sent with no transaction around it.
    pub suits_bare_calls: bool,
    /// `None` behind a pooler, where the next transaction may run in another session.
    prepared: Option<Mutex<HashMap<String, Statement>>>,
    /// The warning that a commit came with, although Postgres reported success.
    doubt: Arc<OnceLock<String>>,
    pub citus: Arc<Citus>,
    server: Arc<Server>,
    driver: AbortOnDropHandle<()>,
}

/// A plain client, for tools that look into the database or set it up.
pub async fn connect(url: &str) -> anyhow::Result<Client> {
    let link = Link::open(&Connector::to(url)?).await?;
    drop(link.driver.detach());
    Ok(link.client)
}

impl Link {
    /// Connects to the first of the address's servers that takes writes.
    async fn open(Connector { address, citus }: &Connector) -> anyhow::Result<Self> {
        let (servers, mut failures) = (address.servers(), Vec::new());
        for &(place, server) in &servers {
            // Boxed, or its TLS state would make the future of every sale far larger.
            let opening = Box::pin(Self::open_at(server, citus));
            let opened = timeout(server.connect_timeout, opening).await;
            match opened.unwrap_or_else(|_| Err(unreached(anyhow!("no reply in time")))) {
                Ok(link) => {
                    address.prefer(place);
                    return Ok(link);
                }
                Err(error) if servers.len() == 1 => return Err(error),
                Err(error) => failures.push(format!("host {}: {error:#}", place + 1)),
            }
        }
        Err(anyhow!(failures.join("; ")))
    }

    async fn open_at(server: &Arc<Server>, citus: &Arc<Citus>) -> anyhow::Result<Self> {
        let mut connected = server.config.connect(server.tls.clone()).await;
        if let (Err(error), Some(mode)) = (&connected, server.second_choice)
            && (error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
                || error.to_string().contains("TLS"))
            && let Ok(second) =
                server.config.clone().ssl_mode(mode).connect(server.tls.clone()).await
        {
            connected = Ok(second);
        }
        let (client, mut connection) = connected.map_err(|error| match error.as_db_error() {
            Some(refusal) => anyhow!("Postgres refused DATABASE_URL: {}", refusal.message()),
            None => unreached(error.into()),
        })?;

        let doubt = Arc::new(OnceLock::new());
        let raised = doubt.clone();
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let AsyncMessage::Notice(notice) = message
                    && notice.parsed_severity() == Some(Severity::Warning)
                    && notice.routine().is_some_and(|routine| DOUBTS.contains(&routine))
                {
                    raised.set(notice.message().to_owned()).ok();
                }
            }
        }));
        let mut link = Self {
            client,
            last_used: Instant::now(),
            last_examined: Instant::now(),
            at_rest: true,
            suits_bare_calls: false,
            prepared: None,
            doubt,
            citus: citus.clone(),
            server: server.clone(),
            driver,
        };
        let backend_pid = link.examine().await?;
        link.prepared = pooler::is_absent(&link.client, backend_pid).await.then(Mutex::default);
        Ok(link)
    }

    /// Checks that the server answers and can sell. A standby would say `sold_out` from old rows.
    /// Returns the id of the process that answered.
    async fn examine(&mut self) -> anyhow::Result<i32> {
        let ask = "SELECT current_setting('server_version_num')::int / 10000,
                          current_setting('transaction_read_only')::bool,
                          current_setting('transaction_isolation') = 'read committed'
                              AND current_setting('client_min_messages') <> 'error',
                          pg_backend_pid(), to_regproc('boxoffice_worker_of') IS NOT NULL";
        let found = self.client.query_typed_one(ask, &[]).await.context("Postgres")?;
        let (version, read_only): (i32, bool) = (found.try_get(0)?, found.try_get(1)?);
        anyhow::ensure!(
            version >= OLDEST_POSTGRES,
            "this is Postgres {version}: upgrade it to {OLDEST_POSTGRES} or later"
        );
        anyhow::ensure!(!read_only, "Postgres is read-only: DATABASE_URL must name the primary");
        (self.suits_bare_calls, self.last_examined) = (found.try_get(2)?, Instant::now());
        if found.try_get(4)? {
            self.citus.notice();
        }
        Ok(found.try_get(3)?)
    }

    /// One round trip, with an unnamed statement: nothing stays behind in the session.
    pub async fn query(&self, sql: &str, params: Params<'_>) -> Result<Vec<Row>, Error> {
        self.client.query_typed_raw(sql, bind(params)).await?.try_collect().await
    }

    /// The statement as this session has it prepared, which costs a round trip the first time.
    /// `None` behind a pooler.
    pub async fn prepare(&self, sql: &str, params: Params<'_>) -> Result<Option<Statement>, Error> {
        let Some(prepared) = &self.prepared else { return Ok(None) };
        if let Some(statement) = prepared.lock().get(sql) {
            return Ok(Some(statement.clone()));
        }
        let types: Vec<_> = params.iter().map(|param| param.postgres_type()).collect();
        let statement = self.client.prepare_typed(sql, &types).await?;
        prepared.lock().insert(sql.into(), statement.clone());
        Ok(Some(statement))
    }

    /// One round trip. The rows that came before an error stay in `rows`.
    pub async fn execute(
        &self,
        sql: &str,
        prepared: Option<Statement>,
        params: Params<'_>,
        rows: &mut Vec<Row>,
    ) -> Result<(), Error> {
        let stream = match prepared {
            Some(statement) => {
                let values = bind(params).into_iter().map(|(value, _)| value);
                self.client.query_raw(&statement, values).await?
            }
            None => self.client.query_typed_raw(sql, bind(params)).await?,
        };
        let mut stream = pin!(stream);
        while let Some(row) = stream.try_next().await? {
            rows.push(row);
        }
        Ok(())
    }

    /// Any number of statements, with no parameters. Their rows are dropped.
    pub async fn script(&self, sql: &str) -> Result<Vec<Row>, Error> {
        self.client.batch_execute(sql).await.map(|()| Vec::new())
    }

    pub fn doubt(&self) -> Option<&String> {
        self.doubt.get()
    }

    /// Asks the server to stop what this connection is doing. The request may arrive late and stop
    /// something else, so the connection must not be used again.
    pub fn cancel(&self) {
        let (token, server) = (self.client.cancel_token(), self.server.clone());
        tokio::spawn(
            async move { timeout(CANCEL_TIMEOUT, cancel::send(&server, &token)).await.ok() },
        );
    }
}

fn unreached(error: anyhow::Error) -> anyhow::Error {
    error.context("cannot reach Postgres: check that it runs, and that DATABASE_URL is right")
}

/// Makes a pool's connections, and says which may be lent again.
#[derive(Clone)]
pub(super) struct Connector {
    address: Arc<Address>,
    pub citus: Arc<Citus>,
}

impl Connector {
    pub fn to(url: &str) -> anyhow::Result<Self> {
        Ok(Self { address: Arc::new(Address::parse(url)?), citus: Arc::default() })
    }
}

impl Manager for Connector {
    type Type = Link;
    type Error = anyhow::Error;

    async fn create(&self) -> anyhow::Result<Link> {
        Link::open(self).await
    }

    async fn recycle(&self, link: &mut Link, _: &Metrics) -> RecycleResult<anyhow::Error> {
        let is_fresh = link.last_used.elapsed() < EXAMINE_AFTER_IDLE
            && link.last_examined.elapsed() < EXAMINE_EVERY;
        let usable = link.at_rest
            && !link.client.is_closed()
            && (is_fresh || matches!(timeout(EXAMINE_TIMEOUT, link.examine()).await, Ok(Ok(_))));
        usable.then_some(()).ok_or(RecycleError::message("the connection is spent"))
    }
}
