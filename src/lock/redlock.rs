//! Redlock: the Redis lock on several independent servers, held by whoever has a majority.
//!
//! All servers are asked at once, and a vote ends as soon as its result is certain, so a dead or
//! frozen minority costs no time.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Attempt, Backend, Claim, LockError, Locks, RedisLink, background, random_delay,
    redis::RedisLock,
};

const SERVER_TIMEOUT: Duration = Duration::from_millis(500);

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
        Ok(Self::new(Redlock(servers.collect::<anyhow::Result<_>>()?)))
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

impl Server {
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
        let (mut replies, mut awaited) = (FuturesUnordered::new(), 0);
        for server in &self.0 {
            let was_up = !server.down.load(Relaxed);
            awaited += usize::from(was_up);
            let reply = server.clone().ask_in_turn(question, claim.clone());
            replies.push(reply.map(move |reply| (was_up, reply)));
        }

        let (majority, mut yes, mut no, mut cause) = (self.majority(), 0, 0, String::new());
        while let Some((was_up, reply)) = replies.next().await {
            awaited -= usize::from(was_up);
            match reply.unwrap_or_else(|stopped| Err(LockError(stopped.to_string()))) {
                Ok(true) => yes += 1,
                Ok(false) => no += 1,
                Err(error) => cause = error.0,
            }
            let defeated = match question {
                Question::Acquire | Question::SetHolds(0) => {
                    yes + no >= majority && yes + awaited < majority
                }
                // A holder must not give up while the silent servers may still be on its side.
                Question::Renew | Question::SetHolds(_) => self.0.len() - no < majority,
            };
            if yes >= majority || defeated {
                return Ok(yes >= majority);
            }
        }
        let (answered, all) = (yes + no, self.0.len());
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
        self.vote(Question::Renew, claim).await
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

    /// The servers' clocks may run at slightly different rates.
    fn trusted_part(&self, lease: Duration) -> Duration {
        lease.saturating_sub(lease / 100 + Duration::from_millis(2))
    }
}
