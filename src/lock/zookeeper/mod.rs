//! A queue of ephemeral sequential nodes under `/NAME`, named as kazoo names them.
//!
//! ```text
//! <owner>__lock__0000000007     a writer, which holds the lock: nobody is before it
//! <owner>__rlock__0000000008    a reader, watching 7
//! <owner>__lock__0000000009     a writer, watching 8
//! ```
//!
//! A writer waits for everyone before it, and a reader only for the writers before it. There is
//! no lease: a node lasts until it is deleted or its session expires.

mod names;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use zookeeper_client::{Acls, Client, CreateMode, Error, EventType, SessionState};

use super::{Attempt, Backend, Claim, LockError, Locks, background};
use names::{folder, is_writer, prefix, sequence};

const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(50);

impl Locks {
    /// Fair exclusive and shared locks on the ensemble at `host:port,...`. A dead holder's lock
    /// passes on after `session_timeout`, which the servers clamp to between 2 and 20 ticks.
    pub fn zookeeper(hosts: &str, session_timeout: Duration) -> Self {
        let hosts = hosts.replace(' ', "");
        Self::new(ZooKeeper {
            hosts,
            session_timeout,
            client: Default::default(),
            nodes: Default::default(),
        })
    }
}

struct ZooKeeper {
    hosts: String,
    session_timeout: Duration,
    client: tokio::sync::Mutex<Option<Client>>,
    /// The claims that have asked for a node, by owner.
    nodes: Mutex<HashMap<String, Node>>,
}

#[derive(Clone)]
struct Node {
    /// The session that the node lives and dies with.
    client: Client,
    /// `None` until the reply to the create has come.
    name: Option<String>,
    /// Set when the last node that it waited for is deleted. None can come before it later.
    is_first: Arc<AtomicBool>,
}

/// The lock's contenders, first come first.
async fn queue(client: &Client, folder: &str) -> Result<Vec<String>, Error> {
    let mut nodes = match client.list_children(folder).await {
        Err(Error::NoNode) => Vec::new(),
        listed => listed?,
    };
    nodes.retain(|node| sequence(node).is_some());
    nodes.sort_by_cached_key(|node| sequence(node));
    Ok(nodes)
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, LockError> {
    let reply = timeout(REPLY_TIMEOUT, work).await.unwrap_or(Err(Error::Timeout));
    reply.map_err(|error| LockError(format!("ZooKeeper: {error}")))
}

impl ZooKeeper {
    async fn client(&self) -> Result<Client, Error> {
        let mut current = self.client.lock().await;
        if let Some(client) = current.as_ref().filter(|client| !has_ended(client.state())) {
            return Ok(client.clone());
        }
        let connector =
            Client::connector().with_session_timeout(self.session_timeout).with_fail_eagerly();
        Ok(current.insert(connector.connect(&self.hosts).await?).clone())
    }

    fn node(&self, claim: &Claim) -> Option<Node> {
        self.nodes.lock().get(&claim.owner).cloned()
    }

    /// Joins the queue, unless the claim is in it already.
    async fn join(&self, claim: &Claim) -> Result<(Client, String), Error> {
        let remember = |client: &Client, name| {
            let node = Node { client: client.clone(), name, is_first: Arc::default() };
            self.nodes.lock().insert(claim.owner.clone(), node)
        };
        let (client, found) = match self.node(claim) {
            Some(Node { client, name: Some(name), .. }) => return Ok((client, name)),
            // The node may exist though its reply was lost. A second one would wait for it.
            Some(Node { client, name: None, .. }) => {
                let found = find(&client, claim).await?;
                (client, found)
            }
            None => (self.client().await?, None),
        };
        remember(&client, None);
        let name = match found {
            Some(name) => name,
            None => create(&client, claim).await?,
        };
        remember(&client, Some(name.clone()));
        Ok((client, name))
    }

    async fn attempt(&self, claim: &Claim) -> Result<Attempt, Error> {
        let (client, mine) = self.join(claim).await?;
        let granted = |client| Attempt::Granted { lost: Some(session_in_doubt(client).boxed()) };
        let is_first = self.node(claim).map(|node| node.is_first).unwrap_or_default();
        if is_first.load(Relaxed) && client.state() == SessionState::SyncConnected {
            return Ok(granted(client));
        }

        let folder = folder(&claim.name);
        let mut ahead = queue(&client, &folder).await?;
        ahead.truncate(ahead.iter().position(|node| *node == mine).ok_or(Error::NoNode)?);
        ahead.retain(|node| !claim.shared || is_writer(node));
        let Some(nearest) = ahead.pop() else {
            return Ok(granted(client));
        };
        Ok(match client.get_and_watch_data(&format!("{folder}/{nearest}")).await {
            Ok((_, _, watcher)) => {
                let wake = watcher.changed().map(move |event| {
                    is_first.store(
                        ahead.is_empty() && event.event_type == EventType::NodeDeleted,
                        Relaxed,
                    );
                });
                Attempt::Taken { retry_in: POLL, wake: Some(wake.boxed()) }
            }
            Err(Error::NoNode) => Attempt::Taken { retry_in: POLL, wake: Some(async {}.boxed()) },
            Err(error) => return Err(error),
        })
    }
}

async fn create(client: &Client, claim: &Claim) -> Result<String, Error> {
    let (folder, prefix) = (folder(&claim.name), prefix(claim));
    let ephemeral = CreateMode::EphemeralSequential.with_acls(Acls::anyone_all());
    let path = format!("{folder}/{prefix}");
    let (_, sequence) = match client.create(&path, &[], &ephemeral).await {
        // Not a container: kazoo makes sure of the folder once, and fails if it goes later.
        Err(Error::NoNode) => {
            client.mkdir(&folder, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
            client.create(&path, &[], &ephemeral).await?
        }
        created => created?,
    };
    Ok(format!("{prefix}{sequence}"))
}

async fn find(client: &Client, claim: &Claim) -> Result<Option<String>, Error> {
    let folder = folder(&claim.name);
    // The session may have moved to a server that has not seen the create yet.
    client.sync(&folder).await?;
    Ok(queue(client, &folder).await?.into_iter().find(|node| node.starts_with(&claim.owner)))
}

/// Keeps trying for as long as the session lives, because an orphan would block the queue.
async fn delete(node: Node, claim: Claim) -> bool {
    let attempt = || async {
        let name = match &node.name {
            Some(name) => name.clone(),
            None => find(&node.client, &claim).await?.ok_or(Error::NoNode)?,
        };
        node.client.delete(&format!("{}/{name}", folder(&claim.name)), None).await
    };
    let mut reply_lost = false;
    loop {
        match attempt().await {
            Err(error) if is_lost_reply(&error) && !has_ended(node.client.state()) => {
                reply_lost = true
            }
            Err(Error::NoNode) => return reply_lost,
            deleted => return deleted.is_ok(),
        }
        sleep(RETRY).await;
    }
}

/// The client reports only a clean close as `ConnectionLoss`. A reset or a silence is `Custom`.
fn is_lost_reply(error: &Error) -> bool {
    matches!(error, Error::ConnectionLoss | Error::Custom(_))
}

fn has_ended(state: SessionState) -> bool {
    matches!(state, SessionState::Expired | SessionState::Closed | SessionState::AuthFailed)
}

/// Completes before the servers can have expired the session. The client notices a silence after
/// two fifths of the timeout; this allows another third for reconnecting.
async fn session_in_doubt(client: Client) {
    let mut states = client.state_watcher();
    while !has_ended(states.state()) {
        if states.state() != SessionState::Disconnected {
            states.changed().await;
        } else if timeout(client.session_timeout() / 3, states.changed()).await.is_err() {
            return;
        }
    }
}

#[async_trait]
impl Backend for ZooKeeper {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        in_time(async {
            loop {
                match self.attempt(claim).await {
                    // The claim's node has gone, so it joins the queue anew.
                    Err(Error::SessionExpired | Error::NoNode) => {
                        _ = self.nodes.lock().remove(&claim.owner)
                    }
                    Err(error) if is_lost_reply(&error) && self.node(claim).is_some() => {}
                    attempt => return attempt,
                }
                sleep(RETRY).await;
            }
        })
        .await
    }

    /// The client's heartbeats do the renewing. This only checks that the node is still there.
    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        let Some(Node { client, name: Some(name), .. }) = self.node(claim) else {
            return Ok(false);
        };
        let path = format!("{}/{name}", folder(&claim.name));
        Ok(!has_ended(client.state()) && in_time(client.check_stat(&path)).await?.is_some())
    }

    /// A node has no hold count, so the guard keeps it.
    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        if holds > 0 {
            return self.renew(claim).await;
        }
        let Some(node) = self.nodes.lock().remove(&claim.owner) else {
            return Ok(false);
        };
        let deletion = background::spawn(delete(node, claim.clone()));
        in_time(deletion.map(|deleted| deleted.map_err(|_| Error::ClientClosed))).await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        let queue = in_time(async { queue(&self.client().await?, &folder(name)).await }).await?;
        Ok(queue.first().and_then(|node| node.split("__").next()).map(str::to_owned))
    }

    async fn withdraw(&self, claim: &Claim) {
        self.set_holds(claim, 0).await.ok();
    }

    fn has_shared_locks(&self) -> bool {
        true
    }
}
