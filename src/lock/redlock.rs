//! Redlock: the Redis lock on several independent servers, held by whoever has a majority.
//!
//! All servers are asked at once, and a vote ends as soon as its result is certain, so a dead or
//! frozen minority costs no time. Each server gets the scripts of `redis.rs`. A renewal that wins
//! its vote puts the key back on the servers that have lost it, so they can restart in turn.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use redis::cmd;
use tokio::{
    task::JoinHandle,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    backend::{Attempt, Backend, LockError, random_delay},
    background,
    claim::Claim,
    client::Locks,
    redis::{RedisLock, acquire, renew, set_holds},
    redis_link::RedisLink,
    transcript::Sent,
};

const SERVER_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the check of the servers waits for the rest, once a majority has answered.
const STRAGGLERS: Duration = Duration::from_millis(100);

impl Locks {
    /// Locks on a majority of independent Redis servers. Five is usual; three is the least.
    pub fn redlock(urls: &[String]) -> anyhow::Result<Self> {
        let mut distinct: Vec<&str> =
            urls.iter().map(|url| url.trim()).filter(|url| !url.is_empty()).collect();
        distinct.sort_unstable();
        distinct.dedup();
        anyhow::ensure!(
            distinct.len() >= 3,
            "Redlock needs at least 3 different servers, not {}",
            distinct.len()
        );
        let servers = distinct.into_iter().map(|url| {
            let lock = RedisLock::new(RedisLink::with_timeout(url, SERVER_TIMEOUT)?);
            Ok(Arc::new(Server { lock, down: AtomicBool::new(false), latest: Mutex::default() }))
        });
        let servers: Vec<Arc<Server>> = servers.collect::<anyhow::Result<_>>()?;
        let mut seen = HashSet::new();
        for address in servers.iter().map(|server| server.lock.link.address()) {
            anyhow::ensure!(
                seen.insert(address.clone()),
                "Redlock needs different servers, and {address} is named more than once: the \
                 databases of one server fail together"
            );
        }
        Ok(Self::new(Redlock(servers)))
    }
}

struct Redlock(Vec<Arc<Server>>);

struct Server {
    lock: RedisLock,
    /// Its last call failed. It is still asked, but a split vote does not wait for it.
    down: AtomicBool,
    /// By owner, the last question that is still open. Its token is cancelled by the answer.
    latest: Mutex<HashMap<String, CancellationToken>>,
}

type Reply = Result<bool, LockError>;

#[derive(Clone, Copy)]
enum Question {
    Acquire,
    Renew,
    SetHolds(u32),
}

impl Question {
    fn sent(self, claim: &Claim, servers: usize) -> Sent {
        let Sent { summary, text } = match self {
            Self::Acquire => acquire(claim).sent(),
            Self::Renew => renew(claim).sent(),
            Self::SetHolds(holds) => set_holds(claim, holds).sent(),
        };
        Sent {
            summary: format!("{servers} × {summary}"),
            text: format!("-- to each of {servers} servers\n{text}"),
        }
    }
}

impl Server {
    /// The id of its data set, which its other addresses and its replicas share. `None` if it
    /// does not say.
    async fn identity(&self) -> Result<Option<String>, LockError> {
        let link = &self.lock.link;
        link.check_server().await?;
        let info: String = link.command(cmd("INFO").arg("replication")).await.unwrap_or_default();
        Ok(info.lines().find_map(|line| line.strip_prefix("master_replid:")).map(String::from))
    }

    /// A vote ends before its slowest server answers, so a claim's next question queues behind
    /// that one. A release that overtook its acquire would leave the key behind, and an acquire
    /// that overtook a release would count a key that is about to go.
    fn ask_in_turn(self: Arc<Self>, question: Question, claim: Claim) -> JoinHandle<Reply> {
        let (answered, queued_at) = (CancellationToken::new(), Instant::now());
        let previous = self.latest.lock().insert(claim.owner.clone(), answered.clone());
        background::spawn(async move {
            if let Some(previous) = &previous {
                previous.cancelled().await;
            }
            // Giving up keeps the queue of a frozen server short.
            let reply = match previous.is_some() && queued_at.elapsed() > SERVER_TIMEOUT {
                true => Err(LockError("Redis: no reply in time".into())),
                false => self.ask(question, &claim).await,
            };
            answered.cancel();
            let mut latest = self.latest.lock();
            if latest.get(&claim.owner).is_some_and(CancellationToken::is_cancelled) {
                latest.remove(&claim.owner);
            }
            reply
        })
    }

    async fn ask(&self, question: Question, claim: &Claim) -> Reply {
        let reply = match question {
            Question::Acquire => {
                self.lock.acquire(claim).await.map(|got| matches!(got, Attempt::Granted { .. }))
            }
            Question::Renew => self.lock.renew(claim).await,
            Question::SetHolds(holds) => self.lock.set_holds(claim, holds).await,
        };
        self.down.store(reply.is_err(), Relaxed);
        reply
    }
}

impl Redlock {
    fn majority(&self) -> usize {
        self.0.len() / 2 + 1
    }

    /// Whether a majority says yes. It is an error if too few answer to tell.
    async fn vote(&self, question: Question, claim: &Claim) -> Reply {
        Ok(self.votes_for(question, claim).await?.len() >= self.majority())
    }

    /// The indexes of the servers that had said yes when the result was certain.
    async fn votes_for(&self, question: Question, claim: &Claim) -> Result<Vec<usize>, LockError> {
        claim.record(|| question.sent(claim, self.0.len()));
        let (mut replies, mut awaited) = (FuturesUnordered::new(), 0);
        for (index, server) in self.0.iter().enumerate() {
            let was_up = !server.down.load(Relaxed);
            awaited += usize::from(was_up);
            let reply = server.clone().ask_in_turn(question, claim.unrecorded());
            replies.push(reply.map(move |reply| (index, was_up, reply)));
        }

        let mut in_favour = Vec::new();
        let (majority, mut no, mut cause) = (self.majority(), 0, String::new());
        while let Some((index, was_up, reply)) = replies.next().await {
            awaited -= usize::from(was_up);
            match reply.unwrap_or_else(|stopped| Err(LockError(stopped.to_string()))) {
                Ok(true) => in_favour.push(index),
                Ok(false) => no += 1,
                Err(error) => cause = error.0,
            }
            let yes = in_favour.len();
            let defeated = match question {
                Question::Acquire | Question::SetHolds(0) => {
                    yes + no >= majority && yes + awaited < majority
                }
                // A holder must not give up while the silent servers may still be on its side.
                Question::Renew | Question::SetHolds(_) => self.0.len() - no < majority,
            };
            if yes >= majority || defeated {
                return Ok(in_favour);
            }
        }
        let (answered, all) = (in_favour.len() + no, self.0.len());
        Err(LockError(format!("Redlock: only {answered} of {all} servers answered ({cause})")))
    }
}

#[async_trait]
impl Backend for Redlock {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        let (asked_at, time_left) = (Instant::now(), self.trusted_part(claim.lease.duration()));
        if time_left.is_zero() {
            return Err(LockError("Redlock: the lease must be longer than 2 ms".into()));
        }
        if self.vote(Question::Acquire, claim).await? && asked_at.elapsed() < time_left {
            return Ok(Attempt::Granted { lost: None });
        }
        // Hand back a minority, or nobody could get a majority.
        self.set_holds(claim, 0).await?;
        Ok(Attempt::Taken { retry_in: random_delay(), wake: None })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        let renewed = self.votes_for(Question::Renew, claim).await?;
        if renewed.len() < self.majority() {
            return Ok(false);
        }
        // Only now: a holder that had lost its majority must not win a new one unnoticed.
        for (_, server) in self.0.iter().enumerate().filter(|(index, _)| !renewed.contains(index)) {
            server.clone().ask_in_turn(Question::Acquire, claim.unrecorded());
        }
        Ok(true)
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        self.vote(Question::SetHolds(holds), claim).await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        let replies = join_all(self.0.iter().map(|server| server.lock.holder(name))).await;
        let owners: Vec<Option<String>> = replies.into_iter().flatten().collect();
        if owners.len() < self.majority() {
            return Err(LockError(format!(
                "Redlock: only {} of {} servers answered",
                owners.len(),
                self.0.len()
            )));
        }
        let has_majority = |owner: &&Option<String>| {
            owners.iter().filter(|o| o == owner).count() >= self.majority()
        };
        Ok(owners.iter().find(has_majority).cloned().flatten())
    }

    async fn check_servers(&self) -> Result<(), LockError> {
        let identify = |server: &Arc<Server>| {
            let server = server.clone();
            async move { (server.lock.link.address(), server.identity().await) }
        };
        let mut replies: FuturesUnordered<_> = self.0.iter().map(identify).collect();
        let (mut seen, mut deadline) = (HashMap::new(), Instant::now() + SERVER_TIMEOUT);
        while let Ok(Some((address, identity))) = timeout_at(deadline, replies.next()).await {
            if let Some(twin) = identity?.and_then(|id| seen.insert(id, address.clone())) {
                return Err(LockError(format!(
                    "Redlock needs different servers, and {twin} and {address} are one server, \
                     or a primary and its replica"
                )));
            }
            if seen.len() == self.majority() {
                deadline = deadline.min(Instant::now() + STRAGGLERS);
            }
        }
        Ok(())
    }

    /// The servers' clocks may run at slightly different rates.
    fn trusted_part(&self, lease: Duration) -> Duration {
        lease.saturating_sub(lease / 100 + Duration::from_millis(2))
    }
}
