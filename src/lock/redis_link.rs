//! One shared connection to one Redis server, with its subscriptions. It reconnects on demand,
//! and no call waits longer than its timeout, not even for a reconnect.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, Cmd, FromRedisValue, IntoConnectionInfo, Msg, ProtocolVersion,
    PushInfo, RedisResult, ScriptInvocation, aio::MultiplexedConnection, io::tcp::TcpSettings,
};
use tokio::{sync::watch, time::timeout};

use super::LockError;

/// Subscriptions are kept for the next waiter, until there are this many.
const KEPT_CHANNELS: usize = 64;

#[derive(Clone)]
pub struct RedisLink {
    client: Client,
    timeout: Duration,
    current: Arc<Mutex<Option<Arc<Session>>>>,
}

/// Subscriptions end with their connection, so the two are replaced together.
struct Session {
    connection: Shared<BoxFuture<'static, RedisResult<MultiplexedConnection>>>,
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

    /// Runs a script, loading it first if the server does not know it.
    pub async fn script<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
    ) -> Result<T, LockError> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await
    }

    /// A receiver that changes with the channel's next message, if the channel is subscribed to.
    pub(super) fn listen(&self, channel: &str) -> Option<watch::Receiver<()>> {
        self.session().channels.lock().get(channel).map(watch::Sender::subscribe)
    }

    pub(super) async fn subscribe(&self, channel: &str) -> Result<(), LockError> {
        let session = self.session();
        let unused: Vec<String> = match session.channels.lock() {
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
        session.channels.lock().entry(channel.into()).or_default();
        Ok(())
    }

    async fn call<T, F>(&self, send: impl Fn(MultiplexedConnection) -> F) -> Result<T, LockError>
    where
        F: Future<Output = RedisResult<T>>,
    {
        // A restart of the server only shows when the old connection is next used.
        let mut may_resend = true;
        loop {
            let session = self.session();
            let cause = match timeout(self.timeout, async {
                send(session.connection.clone().await?).await
            })
            .await
            {
                Ok(Ok(reply)) => return Ok(reply),
                Ok(Err(error)) if error.is_io_error() && std::mem::take(&mut may_resend) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("no reply in time".into()),
            };
            self.current.lock().take_if(|current| Arc::ptr_eq(current, &session));
            if let Some(cause) = cause {
                return Err(LockError(format!("Redis: {cause}")));
            }
        }
    }

    fn session(&self) -> Arc<Session> {
        self.current
            .lock()
            .get_or_insert_with(|| Arc::new(Session::open(self.client.clone())))
            .clone()
    }
}

impl Session {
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
        Self { connection: connect.boxed().shared(), channels }
    }
}
