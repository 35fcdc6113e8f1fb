//! A lock is a row: name, owner, hold count and expiry. Only the database's clock counts, and
//! each statement commits on its own.

use std::fmt::Display;

use async_trait::async_trait;

use super::{
    backend::{Attempt, Backend, LockError, random_delay},
    claim::Claim,
    client::Locks,
    transcript::{Sent, unindented},
};
use crate::store::{self, Param, Params, Patience, Pool, spelled};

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
    DELETE FROM locks WHERE name = $1 AND owner = $2 AND expires_at > now() RETURNING true";

const HOLDER: &str = "SELECT owner FROM locks WHERE name = $1 AND expires_at > now()";

impl Locks {
    /// Locks in a Postgres table named `locks`, which is created if it is missing.
    pub async fn postgres(url: &str) -> anyhow::Result<Self> {
        store::migrate(url, store::LOCK_TABLE_VERSION).await?;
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

/// `$1` is the lock's name, `$2` its owner, and `$3` the number, if the statement takes one.
async fn changes_row(
    pool: &Pool,
    sql: &str,
    claim: &Claim,
    number: Option<i64>,
) -> Result<bool, LockError> {
    let mut db = pool.get().await.map_err(failed)?;
    let mut params: Vec<&dyn Param> = vec![&claim.name, &claim.owner];
    params.extend(number.as_ref().map(|number| number as &dyn Param));
    claim.record(|| sent(sql, &params));
    let changed = db.write(sql, &params).await;
    Ok(!changed.map_err(failed)?.is_empty())
}

#[async_trait]
impl Backend for LockTable {
    async fn acquire(&self, claim: &Claim) -> Result<Attempt, LockError> {
        Ok(match changes_row(&self.waiters, ACQUIRE, claim, Some(claim.lease_ms())).await? {
            true => Attempt::Granted { lost: None },
            false => Attempt::Taken { retry_in: random_delay(), wake: None },
        })
    }

    async fn renew(&self, claim: &Claim) -> Result<bool, LockError> {
        changes_row(&self.holders, RENEW, claim, Some(claim.lease_ms())).await
    }

    async fn set_holds(&self, claim: &Claim, holds: u32) -> Result<bool, LockError> {
        match holds {
            0 => changes_row(&self.holders, RELEASE, claim, None).await,
            _ => changes_row(&self.holders, SET_HOLDS, claim, Some(holds.into())).await,
        }
    }

    async fn holder(&self, name: &str) -> Result<Option<String>, LockError> {
        let mut db = self.waiters.get().await.map_err(failed)?;
        let found = db.read(HOLDER, &[&name]).await.map_err(failed)?;
        found.first().map(|row| row.try_get(0)).transpose().map_err(failed)
    }
}

fn failed(cause: impl Display) -> LockError {
    LockError(cause.to_string())
}

/// The statement with its values in place. The summary goes as far as the owner.
fn sent(sql: &str, params: Params<'_>) -> Sent {
    let start = sql.split_inclusive("$2").next().unwrap_or(sql);
    let line = spelled(start, params).split_whitespace().collect::<Vec<_>>().join(" ");
    Sent::new(&format!("{line} …"), spelled(&unindented(sql), params))
}
