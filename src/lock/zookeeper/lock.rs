//! A claim's place in the queue, kept through lost replies and changes of server.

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
use tokio::time::{Instant, sleep, timeout};
use zookeeper_client::{Client, Error};

use super::{
    commands,
    link::{RETRY, ZooKeeperLink, has_ended, is_lost_reply, session_end},
    names::{folder, is_reader, owner},
};
use crate::lock::{
    backend::{Attempt, Backend, LockError},
    background,
    claim::{Claim, Lease},
    client::Locks,
};

const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(500);

impl Locks {
    /// Fair exclusive and shared locks on the ensemble at `host:port,...`. A dead holder's lock
    /// passes on after `session_timeout`, which the servers clamp to between 2 and 20 ticks.
    pub fn zookeeper(hosts: &str, session_timeout: Duration) -> Self {
        let link = ZooKeeperLink::new(hosts, session_timeout);
        Self::new(ZooKeeper { link, nodes: Mutex::default() })
    }
}

struct ZooKeeper {
    link: ZooKeeperLink,
    /// The claims that have asked for a node, by owner.
    nodes: Mutex<HashMap<String, Node>>,
}

#[derive(Clone)]
struct Node {
    /// The session that the node lives and dies with.
    client: Client,
    /// `None` until the reply to the create has come.
    name: Option<String>,
    /// When we sent the last request for it that a quorum has accepted.
    confirmed_at: Instant,
    /// Set when the last node that it waited for is deleted. None can come before it later.
    is_first: Arc<AtomicBool>,
}

impl Node {
    /// How long after a confirmation the session is sure to last. The leader hears of a follower's
    /// clients only every half tick, so up to two fifths of the timeout may have run by then.
    fn trust(&self) -> Duration {
        self.client.session_timeout() * 3 / 5
    }
}

fn path(claim: &Claim, node: &str) -> String {
    format!("{}/{node}", folder(&claim.name))
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, LockError> {
    let reply = timeout(REPLY_TIMEOUT, work).await.unwrap_or(Err(Error::Timeout));
    reply.map_err(|error| LockError(format!("ZooKeeper: {error}")))
}

impl ZooKeeper {
    fn node(&self, claim: &Claim) -> Option<Node> {
        self.nodes.lock().get(&claim.owner).cloned()
    }

    /// Joins the queue, unless the claim is in it already.
    async fn join(&self, claim: &Claim) -> Result<Node, Error> {
        let (mut node, found) = match self.node(claim) {
            Some(node) if node.name.is_some() => return Ok(node),
            // The node may exist though its reply was lost. A second one would wait for it.
            Some(node) => (node.clone(), commands::find(&node.client, claim).await?),
            None => {
                let (client, is_first) = (self.link.client().await?, Arc::default());
                (Node { client, name: None, confirmed_at: Instant::now(), is_first }, None)
            }
        };
        self.nodes.lock().insert(claim.owner.clone(), node.clone());
        node.name = match found {
            Some(name) => Some(name),
            None => Some(commands::create(&node.client, claim).await?),
        };
        self.nodes.lock().insert(claim.owner.clone(), node.clone());
        Ok(node)
    }

    async fn attempt(&self, claim: &Claim) -> Result<Attempt, Error> {
        let node = self.join(claim).await?;
        if node.is_first.load(Relaxed) {
            return self.grant(claim, node).await;
        }
        let mut ahead = commands::queue(&node.client, claim).await?;
        let place = ahead.iter().position(|name| Some(name) == node.name.as_ref());
        ahead.truncate(place.ok_or(Error::NoNode)?);
        ahead.retain(|name| !(claim.shared && is_reader(name)));
        let Some(nearest) = ahead.pop() else {
            return self.grant(claim, node).await;
        };
        if node.confirmed_at.elapsed() > POLL {
            self.remove_if_stray(&node.client, claim, ahead.first().unwrap_or(&nearest)).await?;
        }
        let (is_first, is_next) = (node.is_first, ahead.is_empty());
        let wake = match self.link.watch(&node.client, claim, path(claim, &nearest)).await {
            Ok(change) => change.map(move |gone| is_first.store(gone && is_next, Relaxed)).boxed(),
            Err(Error::NoNode) => async {}.boxed(),
            Err(error) => return Err(error),
        };
        Ok(Attempt::Taken { retry_in: POLL, wake: Some(wake) })
    }

    /// A node of our session that no claim knows of would block the queue for as long as we live.
    async fn remove_if_stray(
        &self,
        client: &Client,
        claim: &Claim,
        name: &str,
    ) -> Result<(), Error> {
        let own_name = self.nodes.lock().get(owner(name)).map(|node| node.name.clone());
        if own_name.is_some_and(|own| own.is_none_or(|own| own == name)) {
            return Ok(());
        }
        let path = path(claim, name);
        let stat = client.check_stat(&path).await?;
        if stat.is_none_or(|stat| stat.ephemeral_owner != client.session_id().0) {
            return Ok(());
        }
        tracing::warn!(path, "removing a ZooKeeper node that this session left behind");
        match commands::delete(client, claim, &path).await {
            Err(Error::NoNode) => Ok(()),
            deleted => deleted,
        }
    }

    /// After a long wait or a freeze, the session may have expired without our hearing of it.
    async fn grant(&self, claim: &Claim, node: Node) -> Result<Attempt, Error> {
        let is_fresh = node.confirmed_at.elapsed() < node.trust() / 6;
        match is_fresh || self.confirm(claim).await? {
            true => Ok(Attempt::Granted { lost: Some(session_end(node.client).boxed()) }),
            false => Err(Error::NoNode),
        }
    }

    async fn confirm(&self, claim: &Claim) -> Result<bool, Error> {
        let Some(Node { client, name: Some(name), .. }) = self.node(claim) else {
            return Ok(false);
        };
        let asked_at = Instant::now();
        let is_there = match commands::confirm(&client, claim, &path(claim, &name)).await {
            Err(_) if has_ended(client.state()) => false,
            reply => reply?,
        };
        if is_there && let Some(node) = self.nodes.lock().get_mut(&claim.owner) {
            node.confirmed_at = node.confirmed_at.max(asked_at);
        }
        Ok(is_there)
    }
}

/// Keeps trying for as long as the session lives, because an orphan would block the queue.
async fn leave(node: Node, claim: Claim) -> bool {
    let attempt = || async {
        let name = match &node.name {
            Some(name) => name.clone(),
            None => commands::find(&node.client, &claim).await?.ok_or(Error::NoNode)?,
        };
        commands::delete(&node.client, &claim, &path(&claim, &name)).await
    };
    let mut reply_lost = false;
    loop {
        match attempt().await {
            Ok(()) => return true,
            Err(Error::NoNode) => return reply_lost,
            Err(_) if has_ended(node.client.state()) => return false,
            Err(error) => reply_lost |= is_lost_reply(&error),
        }
        sleep(RETRY).await;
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

    /// The client's heartbeats do the renewing. This makes sure that they reach the leader.
    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        in_time(self.confirm(claim)).await
    }

    /// A node has no hold count, so the guard keeps it.
    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        if holds > 0 {
            return self.renew(claim).await;
        }
        let Some(node) = self.nodes.lock().remove(&claim.owner) else {
            return Ok(false);
        };
        let deletion = background::spawn(leave(node, claim.clone()));
        in_time(deletion.map(|deleted| deleted.map_err(|_| Error::ClientClosed))).await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        let onlooker = Claim::new(name, Lease::default());
        let queue = async { commands::queue(&self.link.client().await?, &onlooker).await };
        Ok(in_time(queue).await?.first().map(|node| owner(node).into()))
    }

    async fn withdraw(&self, claim: &Claim) {
        self.set_holds(claim, 0).await.ok();
    }

    fn has_shared_locks(&self) -> bool {
        true
    }

    fn session_lasts_until(&self, claim: &Claim) -> Option<Instant> {
        Some(self.node(claim).map_or_else(Instant::now, |node| node.confirmed_at + node.trust()))
    }
}
