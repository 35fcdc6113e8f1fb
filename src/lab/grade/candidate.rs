//! The service that is being graded: its instances, their taps, and the throwaway servers behind.

use std::{ffi::OsString, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use hyper::{
    Method,
    header::{HeaderName, HeaderValue},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::sleep;
use tokio_postgres::Client;
use url::Url;
use uuid::Uuid;

use super::{
    routes::{Call, Routes},
    tap::{Journal, Postgres, Resp, Tap, one_line},
};
use crate::lab::{
    api::{Api, Reply},
    cluster::{self, Process, ProcessGroup, UserCommand},
};

/// How long an answer may take when nothing of ours stands in its way.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// How often, and how far apart, a request is tried before its answer is taken as meant.
pub const TRIES: usize = 10;
pub const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub struct Candidate {
    // Fields are dropped in this order, so the instances stop before their servers.
    running: Mutex<Vec<Option<(UserCommand, Api)>>>,
    /// For each instance: to Postgres, and to Redis.
    taps: Vec<(Tap, Tap)>,
    observer: Client,
    postgres: Process,
    redis: Process,
    database: Mutex<String>,
    command: Vec<OsString>,
    pub routes: Arc<Routes>,
    pub journal: Arc<Journal>,
    pub stall: Duration,
}

impl Candidate {
    pub async fn start(
        command: Vec<OsString>,
        instances: usize,
        routes: Routes,
        stall: Duration,
    ) -> anyhow::Result<Self> {
        let (postgres, redis) = tokio::try_join!(Process::postgres(None), Process::redis(""))?;
        let observer = cluster::client(&postgres.url).await?;
        let (journal, mut taps) = (Arc::<Journal>::default(), Vec::new());
        for instance in 0..instances {
            taps.push((
                Tap::to::<Postgres>(postgres.port(), instance, journal.clone()).await?,
                Tap::to::<Resp>(redis.port(), instance, journal.clone()).await?,
            ));
        }
        let candidate = Self {
            running: Mutex::new(taps.iter().map(|_| None).collect()),
            taps,
            observer,
            postgres,
            redis,
            database: Mutex::default(),
            command,
            routes: routes.into(),
            journal,
            stall,
        };
        candidate.start_afresh().await?;
        Ok(candidate)
    }

    pub fn instances(&self) -> usize {
        self.taps.len()
    }

    /// Starts every instance on empty servers. An instance that joined the others later could
    /// spoil their data, since many a service drops and creates its tables as it starts.
    pub async fn start_afresh(&self) -> anyhow::Result<()> {
        (0..self.instances()).for_each(|instance| self.kill(instance));
        let database = format!("shop_{}", Uuid::new_v4().simple());
        self.observer.batch_execute(&format!("CREATE DATABASE {database}")).await?;
        *self.database.lock() = database;
        let mut redis =
            redis::Client::open(&*self.redis.url)?.get_multiplexed_async_connection().await?;
        redis::cmd("FLUSHALL").exec_async(&mut redis).await?;
        for instance in 0..self.instances() {
            self.launch(instance).await?;
        }
        Ok(())
    }

    pub async fn launch(&self, instance: usize) -> anyhow::Result<()> {
        let (to_postgres, to_redis) = &self.taps[instance];
        let address = |scheme: &str, server: &Process, tap: &Tap| {
            let url = Url::parse(&server.url)?;
            let (user, password) = (url.username(), url.password().unwrap_or_default());
            anyhow::Ok(format!("{scheme}://{user}:{password}@127.0.0.1:{}", tap.port))
        };
        // The one spelling that every driver takes: SQLAlchemy refuses `postgres:` and `sslmode`.
        let postgres = address("postgresql", &self.postgres, to_postgres)?;
        let variables = vec![
            ("DATABASE_URL", format!("{postgres}/{}", self.database.lock())),
            ("REDIS_URL", address("redis", &self.redis, to_redis)?),
            ("PGSSLMODE", "disable".into()),
            ("PYTHONUNBUFFERED", "1".into()),
        ];
        let command = UserCommand::start(&self.command, variables).await?;
        let api = Api::new(command.url(), None)?;
        // Some servers listen before they load the code that creates the tables. Any answer will do.
        api.separate(PATIENCE).call(Method::GET, "/", None).await.ok();
        self.running.lock()[instance] = Some((command, api));
        Ok(())
    }

    pub fn kill(&self, instance: usize) {
        self.running.lock()[instance] = None;
    }

    pub fn is_whole(&self) -> bool {
        self.running.lock().iter().all(Option::is_some)
    }

    pub fn process_group(&self, instance: usize) -> Option<ProcessGroup> {
        self.running.lock()[instance].as_ref().map(|(command, _)| command.group)
    }

    /// Those of these Postgres processes that are waiting for another one's lock.
    pub async fn blocked(&self, backends: &[i32]) -> anyhow::Result<Vec<i32>> {
        let sql = "SELECT pid FROM unnest($1::int[]) pid WHERE pg_blocking_pids(pid) <> '{}'";
        Ok(self.observer.query(sql, &[&backends]).await?.iter().map(|row| row.get(0)).collect())
    }

    /// Sends the request on a connection of its own, whenever the result is first polled.
    pub fn send(
        &self,
        instance: usize,
        call: &Call,
        key: Option<&str>,
    ) -> impl Future<Output = anyhow::Result<Reply>> + Send + use<> {
        let prepare = || {
            let running = self.running.lock();
            let (_, api) = running[instance].as_ref().context("the instance is not running")?;
            let api = api.separate(self.stall * 2 + PATIENCE * 3);
            let request = api.request(call.method.parse()?, &call.path);
            let mut request = request.body(call.body.to_string().into())?;
            let headers = self.routes.headers.iter().map(|(name, value)| (&**name, &**value));
            for (name, value) in headers.chain(key.map(|key| ("Idempotency-Key", key))) {
                request
                    .headers_mut()
                    .insert(HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
            }
            anyhow::Ok((api, request))
        };
        let prepared = prepare();
        async move {
            let (api, request) = prepared?;
            api.send(request).await
        }
    }

    /// Returns its id.
    pub async fn create_event(&self, instance: usize, capacity: u32) -> anyhow::Result<Value> {
        let mut tries = 0;
        loop {
            let call = self.routes.create(&format!("show-{}", rand::random::<u32>()), capacity);
            let reply = tokio::time::timeout(PATIENCE, self.send(instance, &call, None)).await;
            tries = if reply.is_ok() { tries + 1 } else { TRIES };
            let reply = reply.unwrap_or_else(|_| Err(anyhow!("none within {PATIENCE:?}")));
            if let Some(id) = reply.as_ref().ok().and_then(|reply| self.routes.event_id(reply)) {
                return Ok(id);
            }
            if tries == TRIES || reply.as_ref().is_ok_and(|reply| !reply.status.is_server_error()) {
                let expected = format!(
                    "creating an event must give 2xx and JSON with a string or a number in `{}`",
                    self.routes.id_field()
                );
                return Err(self.complaint(instance, &expected, &call, &answer(&reply)));
            }
            sleep(BETWEEN_TRIES).await;
        }
    }

    /// The error for an answer that cannot be graded.
    pub fn complaint(
        &self,
        instance: usize,
        expected: &str,
        call: &Call,
        answer: &str,
    ) -> anyhow::Error {
        let running = self.running.lock();
        let output = running[instance].as_ref().map(|(command, _)| command.last_output());
        anyhow!(
            "{expected} (--api can name other routes and statuses)\n\
             The request, to instance {}: {} {} {}\nThe answer: {answer}\n{}",
            instance + 1,
            call.method,
            call.path,
            call.body,
            output.unwrap_or_default()
        )
    }
}

/// A reply on one line.
pub fn answer(reply: &anyhow::Result<Reply>) -> String {
    one_line(&match reply {
        Ok(reply) => format!("{} {}", reply.status, String::from_utf8_lossy(&reply.body)),
        Err(error) => format!("{error:#}"),
    })
}
