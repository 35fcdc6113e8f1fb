//! One shared session with an ensemble, and its watches. A session that has ended is replaced.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use zookeeper_client::{Client, Error, EventType, SessionState};

use super::commands;
use crate::lock::claim::Claim;

pub const RETRY: Duration = Duration::from_millis(50);

/// Completes when a node changes, with whether it was deleted.
type Change = Shared<BoxFuture<'static, bool>>;

pub struct ZooKeeperLink {
    hosts: String,
    session_timeout: Duration,
    client: tokio::sync::Mutex<Option<Client>>,
    /// By session and path.
    watches: Arc<Mutex<HashMap<(i64, String), Change>>>,
}

impl ZooKeeperLink {
    pub fn new(hosts: &str, session_timeout: Duration) -> Self {
        let hosts = hosts.replace(' ', "");
        Self { hosts, session_timeout, client: Default::default(), watches: Arc::default() }
    }

    /// The caller limits how long this may take.
    pub async fn client(&self) -> Result<Client, Error> {
        let mut current = self.client.lock().await;
        if let Some(client) = current.as_ref().filter(|client| !has_ended(client.state())) {
            return Ok(client.clone());
        }
        Ok(current.insert(self.connect().await?).clone())
    }

    async fn connect(&self) -> Result<Client, Error> {
        // A silent server is left soon enough to reach another before a lock is in doubt.
        let patience = (self.session_timeout / 6)
            .clamp(Duration::from_millis(500), Duration::from_secs(1))
            .min(self.session_timeout * 2 / 5);
        loop {
            let started = Instant::now();
            let connector = Client::connector()
                .with_session_timeout(self.session_timeout)
                .with_connection_timeout(patience)
                // The lock needs nothing newer, and later servers still speak it.
                .with_server_version(3, 4, 0)
                .with_fail_eagerly();
            match connector.connect(&self.hosts).await {
                // An ensemble turns everyone away while it elects. A lone server may be slow.
                Err(Error::NoHosts | Error::Timeout)
                    if self.hosts.contains(',') || started.elapsed() >= patience => {}
                connected => return connected,
            }
            sleep(RETRY).await;
        }
    }

    /// Waiters share one watch on a node, which stays until it fires. Dropping it would ask the
    /// server to remove it, and ZooKeeper 3.4 answers that by closing the connection.
    pub async fn watch(
        &self,
        client: &Client,
        claim: &Claim,
        path: String,
    ) -> Result<Change, Error> {
        let key = (client.session_id().0, path);
        if let Some(change) = self.watches.lock().get(&key) {
            return Ok(change.clone());
        }
        let watcher = commands::watch(client, claim, &key.1).await?;
        let (watches, fired) = (self.watches.clone(), key.clone());
        let change = async move {
            let event = watcher.changed().await;
            watches.lock().remove(&fired);
            event.event_type == EventType::NodeDeleted
        };
        let change = change.boxed().shared();
        self.watches.lock().insert(key, change.clone());
        tokio::spawn(change.clone());
        Ok(change)
    }
}

/// The client reports only a clean close as `ConnectionLoss`. A reset or a silence is `Custom`.
/// After `SessionMoved` the server hangs up too, and the session goes on elsewhere.
pub fn is_lost_reply(error: &Error) -> bool {
    matches!(error, Error::ConnectionLoss | Error::Custom(_) | Error::SessionMoved)
}

pub fn has_ended(state: SessionState) -> bool {
    matches!(state, SessionState::Expired | SessionState::Closed | SessionState::AuthFailed)
}

pub async fn session_end(client: Client) {
    let mut states = client.state_watcher();
    while !has_ended(states.state()) {
        states.changed().await;
    }
}
