//! One shared connection to one Redis server, with its subscriptions. It reconnects on demand,
//! and no call waits longer than its timeout, not even for a reconnect.
//!
//! The client's own `ConnectionManager` keeps a connection that has gone silent, or that leads to
//! a primary turned replica. This one is replaced after any failure.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, Msg, ProtocolVersion,
    PushInfo, RedisResult, ScriptInvocation, Value, aio::MultiplexedConnection, cmd,
    io::tcp::TcpSettings,
};
use tokio::{sync::watch, time::timeout};

use super::{
    backend::LockError,
    lua::Eval,
    transcript::{Sent, Transcript},
};

const IS_CLUSTER: &str = "Redis: this is a node of a Redis Cluster, which has only some of the \
                          keys. Give the address of a server that has them all";
/// What `CLUSTER INFO` says of a cluster that is as good as one server.
const ONE_SHARD: [&str; 2] = ["cluster_size:1\r", "cluster_slots_assigned:16384\r"];
/// Subscriptions are kept for the next waiter, until there are this many.
const KEPT_CHANNELS: usize = 64;

#[derive(Clone)]
pub struct RedisLink {
    client: Client,
    timeout: Duration,
    current: Arc<Mutex<Option<Arc<Connection>>>>,
}

/// Subscriptions end with their connection, so the two are replaced together.
struct Connection {
    opened: Shared<BoxFuture<'static, RedisResult<MultiplexedConnection>>>,
    channels: Arc<Mutex<HashMap<String, watch::Sender<()>>>>,
}

impl RedisLink {
    /// Connects when it is first used.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        Self::with_timeout(url, Duration::from_secs(1))
    }

    pub(super) fn with_timeout(url: &str, timeout: Duration) -> anyhow::Result<Self> {
        let info = url
            .trim()
            .into_connection_info()
            .context("a Redis URL must look like redis://:password@host:6379")?;
        // RESP3 carries commands and published messages on one connection.
        let settings = info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        let info = info
            .set_redis_settings(settings)
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        Ok(Self { client: Client::open(info)?, timeout, current: Arc::default() })
    }

    pub async fn command<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, LockError> {
        self.call(|mut connection| async move { command.query_async(&mut connection).await }).await
    }

    /// Like [`RedisLink::command`], and records the command first.
    pub async fn send<T: FromRedisValue>(
        &self,
        command: &Cmd,
        transcript: Option<&Transcript>,
    ) -> Result<T, LockError> {
        transcript.inspect(|transcript| transcript.push(Sent::redis(command)));
        self.command(command).await
    }

    /// Like [`RedisLink::script`], and records the script and its arguments first.
    pub async fn eval<T: FromRedisValue>(
        &self,
        eval: &Eval,
        transcript: Option<&Transcript>,
    ) -> Result<T, LockError> {
        transcript.inspect(|transcript| transcript.push(eval.sent()));
        self.script(&eval.invocation()).await
    }

    /// Runs a script, loading it first if the server does not know it.
    pub async fn script<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, LockError> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// The host and port, whichever database or user the URL names.
    pub(super) fn address(&self) -> String {
        self.client.get_connection_info().addr().to_string().to_lowercase()
    }

    /// An error if the server answers, and is not one that holds every key.
    pub(super) async fn check_server(&self) -> Result<(), LockError> {
        let hello: HashMap<String, Value> = self.command(&cmd("HELLO")).await.unwrap_or_default();
        let mode = hello.get("mode").and_then(|mode| String::from_redis_value_ref(mode).ok());
        let refusal = match mode.as_deref() {
            Some("sentinel") => "Redis: this is a Sentinel. Give the address of the primary",
            Some("cluster") => match self.command::<String>(cmd("CLUSTER").arg("INFO")).await {
                Ok(info) if ONE_SHARD.iter().all(|line| info.contains(line)) => return Ok(()),
                _ => IS_CLUSTER,
            },
            _ => return Ok(()),
        };
        Err(LockError(refusal.into()))
    }

    /// A receiver that changes with the channel's next message, if the channel is subscribed to.
    pub(super) fn listen(&self, channel: &str) -> Option<watch::Receiver<()>> {
        self.connection().channels.lock().get(channel).map(watch::Sender::subscribe)
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<(), LockError> {
        let current = self.connection();
        let unused: Vec<String> = match current.channels.lock() {
            mut channels if channels.len() >= KEPT_CHANNELS => {
                channels.extract_if(|_, sender| sender.is_closed()).map(|(name, _)| name).collect()
            }
            _ => Vec::new(),
        };
        let unused = &unused;
        self.call(|mut connection| async move {
            for name in unused {
                connection.unsubscribe(name).await?;
            }
            connection.subscribe(channel).await
        })
        .await?;
        current.channels.lock().entry(channel.into()).or_default();
        Ok(())
    }

    async fn call<T, F>(&self, send: impl Fn(MultiplexedConnection) -> F) -> Result<T, LockError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        // A restart of the server only shows when the old connection is next used.
        let mut may_resend = true;
        loop {
            let current = self.connection();
            let cause =
                match timeout(self.timeout, async { send(current.opened.clone().await?).await })
                    .await
                {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(error)) if error.is_io_error() && std::mem::take(&mut may_resend) => {
                        None
                    }
                    Ok(Err(error)) if error.redirect_node().is_some() => Some(IS_CLUSTER.into()),
                    Ok(Err(error)) => Some(format!("Redis: {error}")),
                    Err(_) => Some("Redis: no reply in time".into()),
                };
            self.current.lock().take_if(|latest| Arc::ptr_eq(latest, &current));
            if let Some(cause) = cause {
                return Err(LockError(cause));
            }
        }
    }

    fn connection(&self) -> Arc<Connection> {
        self.current
            .lock()
            .get_or_insert_with(|| Arc::new(Connection::open(self.client.clone())))
            .clone()
    }
}

impl Connection {
    fn open(client: Client) -> Self {
        let channels: Arc<Mutex<HashMap<String, watch::Sender<()>>>> = Arc::default();
        let listeners = channels.clone();
        let on_push = move |push: PushInfo| -> Result<(), ()> {
            if let Some(message) = Msg::from_push_info(push)
                && let Some(sender) = listeners.lock().get(message.get_channel_name())
            {
                sender.send_replace(());
            }
            Ok(())
        };
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_push_sender(on_push);
        let connect =
            async move { client.get_multiplexed_async_connection_with_config(&config).await };
        Self { opened: connect.boxed().shared(), channels }
    }
}
