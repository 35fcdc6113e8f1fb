//! Redlock: the Redis lock on several independent servers, held by whoever has a majority.
//!
//! All servers are asked at once, and a vote ends as soon as its result is certain, so a dead or
//! frozen minority costs no time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{sync::mpsc, time::Instant};

use super::{Attempt, Backend, Claim, LockError, Locks, RedisLink, random_delay, redis::RedisLock};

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
            let lock = RedisLock(RedisLink::with_timeout(url, SERVER_TIMEOUT)?);
            Ok(Arc::new(Server { lock, down: AtomicBool::new(false) }))
        });
        Ok(Self::new(Redlock(servers.collect::<anyhow::Result<_>>()?)))
    }
}

struct Redlock(Vec<Arc<Server>>);

struct Server {
    lock: RedisLock,
    /// Its last call failed. It is still asked, but a split vote does not wait for it.
    down: AtomicBool,
}

#[derive(Clone, Copy)]
enum Question {
    Acquire,
    Renew,
    SetHolds(u32),
}

impl Server {
    async fn ask(&self, question: Question, claim: &Claim) -> Result<bool, LockError> {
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

    /// Whether a majority says yes. It is an error if no majority answers at all.
    async fn vote(&self, question: Question, claim: &Claim) -> Result<bool, LockError> {
        let (replies, mut inbox) = mpsc::channel(self.0.len());
        let mut awaited = 0;
        for server in &self.0 {
            let (server, claim, replies) = (server.clone(), claim.clone(), replies.clone());
            let was_up = !server.down.load(Relaxed);
            awaited += usize::from(was_up);
            tokio::spawn(async move {
                replies.send((was_up, server.ask(question, &claim).await)).await
            });
        }
        drop(replies);

        let (mut yes, mut answered, mut cause) = (0, 0, String::new());
        while let Some((was_up, reply)) = inbox.recv().await {
            awaited -= usize::from(was_up);
            answered += usize::from(reply.is_ok());
            match reply {
                Ok(agreed) => yes += usize::from(agreed),
                Err(error) => cause = error.0,
            }
            if yes >= self.majority()
                || (answered >= self.majority() && yes + awaited < self.majority())
            {
                return Ok(yes >= self.majority());
            }
        }
        Err(LockError(format!(
            "Redlock: only {answered} of {} servers answered ({cause})",
            self.0.len()
        )))
    }
}

#[async_trait]
impl Backend for Redlock {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        let asked_at = Instant::now();
        if self.vote(Question::Acquire, claim).await?
            && asked_at.elapsed() < self.trusted_part(claim.lease.duration())
        {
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
