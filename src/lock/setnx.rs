//! The lock from the Redis manual: `SET name owner NX PX lease`, and a script that deletes the key
//! only for its owner. Waiters poll. The key has no room for a hold count, so the guard keeps it.

use std::sync::LazyLock;

use async_trait::async_trait;
use redis::{Script, cmd};

use super::{Attempt, Backend, Claim, LockError, Locks, RedisLink, random_delay, redis::RedisLock};

/// Runs a command on the key if the key still names this owner.
static IF_OWNER: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if redis.pcall('get', KEYS[1]) ~= ARGV[1] then return 0 end
         return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3))",
    )
});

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
        let mut set = cmd("SET");
        set.arg(&claim.name).arg(&claim.owner).arg("NX").arg("PX").arg(claim.lease_ms());
        // A SET that was sent twice finds its own key the second time.
        Ok(match self.0.command(&set).await? || self.renew(claim).await? {
            true => Attempt::Granted { lost: None },
            false => Attempt::Taken { retry_in: random_delay(), wake: None },
        })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        self.0
            .script(
                IF_OWNER.key(&claim.name).arg(&claim.owner).arg("pexpire").arg(claim.lease_ms()),
            )
            .await
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        let command = if holds == 0 { "del" } else { "exists" };
        self.0.script(IF_OWNER.key(&claim.name).arg(&claim.owner).arg(command)).await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        RedisLock::new(self.0.clone()).holder(name).await
    }
}
