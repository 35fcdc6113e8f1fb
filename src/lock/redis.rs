//! A reentrant Redis lock in Redisson's layout. The key is the lock's name, and holds a hash of
//! owner -> hold count, with an expiry. The last release deletes it and publishes a message.
//!
//! Each step is one Lua script, so nothing can happen between the owner check and the change.
//! A key of another type, such as the string that redis-py's `Lock` sets, counts as held.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::{
    backend::{Attempt, Backend, LockError},
    claim::Claim,
    client::Locks,
    lua::{Eval, Lua},
    redis_link::RedisLink,
};

/// Returns nil for a grant, else the holder's time to live.
static ACQUIRE: Lua = Lua::new(
    "acquire",
    "if redis.call('exists', KEYS[1]) == 1 and redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then
         return redis.call('pttl', KEYS[1])
     end
     redis.call('hsetnx', KEYS[1], ARGV[1], 1)
     redis.call('pexpire', KEYS[1], ARGV[2])",
);

static RENEW: Lua = Lua::new(
    "renew",
    "if redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then return 0 end
     return redis.call('pexpire', KEYS[1], ARGV[2])",
);

/// Returns nil for anyone but the owner, else how many clients heard of it. A user who may not
/// publish can still release: waiters poll too.
static RELEASE: Lua = Lua::new(
    "release",
    "if redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then return nil end
     redis.call('del', KEYS[1])
     return tonumber(redis.pcall('publish', ARGV[2], 0)) or 0",
);

static SET_HOLDS: Lua = Lua::new(
    "set holds",
    "if redis.pcall('hexists', KEYS[1], ARGV[1]) ~= 1 then return nil end
     return redis.call('hset', KEYS[1], ARGV[1], ARGV[2])",
);

static HOLDER: Lua = Lua::new(
    "holder",
    "if redis.call('type', KEYS[1]).ok == 'string' then return redis.call('get', KEYS[1]) end
     return redis.call('hkeys', KEYS[1])[1]",
);

/// The longest that a waiter sleeps if no message comes.
const POLL: Duration = Duration::from_millis(200);

pub(super) fn acquire(claim: &Claim) -> Eval {
    ACQUIRE.on(&claim.name, (&claim.owner, claim.lease_ms()))
}

pub(super) fn renew(claim: &Claim) -> Eval {
    RENEW.on(&claim.name, (&claim.owner, claim.lease_ms()))
}

pub(super) fn set_holds(claim: &Claim, holds: u32) -> Eval {
    match holds {
        0 => RELEASE.on(&claim.name, (&claim.owner, channel(&claim.name))),
        _ => SET_HOLDS.on(&claim.name, (&claim.owner, holds)),
    }
}

impl Locks {
    /// Reentrant locks on one Redis server, in Redisson's layout.
    pub fn redis(url: &str) -> anyhow::Result<Self> {
        Ok(Self::new(RedisLock::new(RedisLink::new(url)?)))
    }
}

pub(super) struct RedisLock {
    pub link: RedisLink,
    /// A lock that this process leaves to others, and until when.
    standing_back: Mutex<Option<(String, Instant)>>,
}

impl RedisLock {
    pub fn new(link: RedisLink) -> Self {
        Self { link, standing_back: Mutex::default() }
    }
}

fn channel(name: &str) -> String {
    match name.contains('{') {
        true => format!("redisson_lock__channel:{name}"),
        false => format!("redisson_lock__channel:{{{name}}}"),
    }
}

#[async_trait]
impl Backend for RedisLock {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        let standing_back = self.standing_back.lock().clone();
        if let Some((_, until)) =
            standing_back.filter(|(name, until)| *name == claim.name && *until > Instant::now())
        {
            sleep_until(until).await;
        }
        // Listen before trying, so that a release just after the attempt is not missed.
        let channel = channel(&claim.name);
        let releases = self.link.listen(&channel);
        let reply: Option<i64> = self.link.eval(&acquire(claim), claim.transcript.as_ref()).await?;
        let Some(ms_to_live) = reply else {
            return Ok(Attempt::Granted { lost: None });
        };

        let link = self.link.clone();
        let wake = async move {
            match releases {
                Some(mut releases) => drop(releases.changed().await),
                // The first wait only subscribes; then the waiter tries again.
                None if link.subscribe(&channel).await.is_ok() => {}
                None => std::future::pending().await,
            }
        };
        let retry_in =
            u64::try_from(ms_to_live).map_or(POLL, |ms| POLL.min(Duration::from_millis(ms + 1)));
        Ok(Attempt::Taken { retry_in, wake: Some(wake.boxed()) })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        self.link.eval(&renew(claim), claim.transcript.as_ref()).await
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        let heard_by: Option<usize> =
            self.link.eval(&set_holds(claim, holds), claim.transcript.as_ref()).await?;
        // The process that releases is awake, so its own waiters would win for seconds on end. Now and
        // then they stand back, if another process is waiting too.
        let own = usize::from(self.link.listen(&channel(&claim.name)).is_some());
        if heard_by > Some(own) && rand::random_ratio(1, 16) {
            let until = Instant::now() + Duration::from_millis(1);
            *self.standing_back.lock() = Some((claim.name.clone(), until));
        }
        Ok(heard_by.is_some())
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        self.link.eval(&HOLDER.on(name, None::<u8>), None).await
    }

    async fn check_servers(&self) -> Result<(), LockError> {
        self.link.check_server().await
    }
}
