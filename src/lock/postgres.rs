//! A lock is a row: name, owner, hold count and expiry. Only the database's clock counts, and
//! each statement commits on its own.

use async_trait::async_trait;

use super::{Attempt, Backend, Claim, LockError, Locks, random_delay};
use crate::{
    fault::Fault,
    store::{self, Patience, Pool},
};

/// Takes a free or expired row. The first WHERE lets a waiter poll without writing anything; the
/// second one decides a race.
const ACQUIRE: &str = "
    INSERT INTO locks (name, owner, holds, expires_at)
    SELECT $1, $2, 1, now() + $3 * interval '1 ms'
    WHERE NOT EXISTS (SELECT FROM locks WHERE name = $1 AND owner <> $2 AND expires_at > now())
    ON CONFLICT (name) DO UPDATE SET owner = $2, holds = 1, expires_at = excluded.expires_at
    WHERE locks.owner = $2 OR locks.expires_at <= now()
    RETURNING true";

const RENEW: &str = "
    UPDATE locks SET expires_at = now() + $3 * interval '1 ms'
    WHERE name = $1 AND owner = $2 AND expires_at > now() RETURNING true";

const SET_HOLDS: &str = "
    UPDATE locks SET holds = $3 WHERE name = $1 AND owner = $2 AND expires_at > now() RETURNING true";

const RELEASE: &str = "
    DELETE FROM locks WHERE name = $1 AND owner = $2 AND expires_at > now() AND $3 = 0 RETURNING true";

/// The migration that creates the table.
const MIGRATION: i64 = 1;

impl Locks {
    /// Locks in a Postgres table named `locks`, which is created if it is missing.
    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        store::migrate(url, MIGRATION).await?;
        let pool = || Pool::new(url, 2, Patience::Brief);
        Ok(Self::lock_table(pool()?, pool()?))
    }

    pub(crate) fn lock_table(waiters: Pool, holders: Pool) -> Self {
        Self::new(LockTable { waiters, holders })
    }
}

/// Two pools, so that no crowd of waiters can keep a holder from renewing or releasing.
struct LockTable {
    waiters: Pool,
    holders: Pool,
}

async fn changes_row(
    pool: &Pool,
    sql: &str,
    claim: &Claim,
    number: i64,
) -> Result<bool, LockError> {
    Ok(!pool.get().await?.write(sql, &[&claim.name, &claim.owner, &number]).await?.is_empty())
}

#[async_trait]
impl Backend for LockTable {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        Ok(match changes_row(&self.waiters, ACQUIRE, claim, claim.lease_ms()).await? {
            true => Attempt::Granted { lost: None },
            false => Attempt::Taken { retry_in: random_delay(), wake: None },
        })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        changes_row(&self.holders, RENEW, claim, claim.lease_ms()).await
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        changes_row(
            &self.holders,
            if holds == 0 { RELEASE } else { SET_HOLDS },
            claim,
            holds.into(),
        )
        .await
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        let select = "SELECT owner FROM locks WHERE name = $1 AND expires_at > now()";
        let found = self.waiters.get().await?.read(select, &[&name]).await?;
        Ok(found.first().map(|row| row.try_get(0)).transpose().map_err(Fault::from)?)
    }
}

impl From<Fault> for LockError {
    fn from(fault: Fault) -> Self {
        Self(fault.to_string())
    }
}
