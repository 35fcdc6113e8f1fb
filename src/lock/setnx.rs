//! The lock from the Redis manual: `SET name owner NX PX lease`, and a script that deletes the key
//! only for its owner. Waiters poll. The key has no room for a hold count, so the guard keeps it.

use async_trait::async_trait;
use redis::{Cmd, cmd};

use super::{
    backend::{Attempt, Backend, LockError, random_delay},
    claim::Claim,
    client::Locks,
    lua::Lua,
    redis::RedisLock,
    redis_link::RedisLink,
};

fn acquire(claim: &Claim) -> Cmd {
    let mut set = cmd("SET");
    set.arg(&claim.name).arg(&claim.owner).arg("NX").arg("PX").arg(claim.lease_ms());
    set
}

static RELEASE: Lua = Lua::new(
    "release",
    "if redis.pcall('get', KEYS[1]) ~= ARGV[1] then return 0 end
     return redis.call('del', KEYS[1])",
);

static RENEW: Lua = Lua::new(
    "renew",
    "if redis.pcall('get', KEYS[1]) ~= ARGV[1] then return 0 end
     return redis.call('pexpire', KEYS[1], ARGV[2])",
);

static IS_MINE: Lua =
    Lua::new("is it mine", "return redis.pcall('get', KEYS[1]) == ARGV[1] and 1 or 0");

impl Locks {
    /// Plain `SET NX PX` locks on one Redis server.
    pub fn redis_setnx(url: &str) -> anyhow::Result<Self> {
        Ok(Self::new(SetNx(RedisLink::new(url)?)))
    }
}

struct SetNx(RedisLink);

#[async_trait]
impl Backend for SetNx {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        let is_set: bool = self.0.send(&acquire(claim), claim.transcript.as_ref()).await?;
        // A SET that was sent twice finds its own key the second time.
        Ok(match is_set || self.set_holds(claim, 1).await? {
            true => Attempt::Granted { lost: None },
            false => Attempt::Taken { retry_in: random_delay(), wake: None },
        })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        let renew = RENEW.on(&claim.name, (&claim.owner, claim.lease_ms()));
        self.0.eval(&renew, claim.transcript.as_ref()).await
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        let script = if holds == 0 { &RELEASE } else { &IS_MINE };
        self.0.eval(&script.on(&claim.name, &claim.owner), claim.transcript.as_ref()).await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        RedisLock::new(self.0.clone()).holder(name).await
    }

    async fn check_servers(&self) -> Result<(), LockError> {
        self.0.check_server().await
    }
}
