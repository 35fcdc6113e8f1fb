//! Code that several scenarios' sellers share. It runs inside an instance.

use std::time::Duration;

use redis::cmd;

use super::variant::Seller;
use crate::{
    domain::Fault,
    lab::stage::LONG_LEASE,
    lock::{Claim, Lease},
    shop::{LEASE, LOCK_TIMEOUT, LockKind},
    strategy::{Attempt, Connection, Outcome::*, Sale, lock_name},
};

pub const READ: &str = "SELECT remaining FROM events WHERE id = $1";
pub const WRITE: &str = "UPDATE events SET remaining = $2 WHERE id = $1";

/// The story sets its length.
pub const NO_WATCHDOG: Lease = Lease::Fixed(LOCK_TIMEOUT);

// Locks with a watchdog and no fence.
pub const REDIS_LOCK: Seller =
    Seller::Lab(Some(LockKind::Redis), |sale| Box::pin(unfenced(sale, LockKind::Redis, LEASE)));
pub const REDLOCK: Seller =
    Seller::Lab(Some(LockKind::Redlock), |sale| Box::pin(unfenced(sale, LockKind::Redlock, LEASE)));
pub const ZOOKEEPER_LOCK: Seller = Seller::Lab(Some(LockKind::Zookeeper), |sale| {
    Box::pin(unfenced(sale, LockKind::Zookeeper, LEASE))
});

/// A sale that trusts its lock alone. A fence or a version check would hide the lock's faults.
pub async fn unfenced(sale: &Sale, lock: LockKind, lease: Lease) -> Attempt {
    let guard = sale.lock(lock, lease).await?;
    let attempt = read_and_write(sale, &mut sale.connect().await?).await;
    sale.unlock(guard).await;
    attempt
}

/// The work that a lock is there to protect.
pub async fn read_and_write(sale: &Sale, db: &mut Connection<'_>) -> Attempt {
    let (event, quantity) = sale.wants();
    let [left] = db.read(READ, &[&event]).await?;
    if left < quantity {
        return Ok(SoldOut);
    }
    Ok(db.sell(WRITE, &[&event, &(left - quantity)]).await?.map_or(SoldOut, Sold))
}

/// Commits a sale, and rolls anything else back.
pub async fn end_transaction(db: &mut Connection<'_>, attempt: Attempt) -> Attempt {
    match attempt {
        Ok(Sold(_)) => db.commit().await?,
        _ => db.rollback().await?,
    }
    attempt
}

/// Takes the lock with a bare SET, so that nothing but the seller's own code will release it.
pub async fn set_lock(sale: &Sale, lease: Option<Duration>) -> Result<Claim, Fault> {
    let redis = sale.shop.backends.redis()?;
    let locks = sale.shop.backends.locks(LockKind::RedisSetnx)?;
    let claim = Claim::new(&lock_name(sale.request.event_id), Lease::default());
    let mut set = cmd("SET").arg(&claim.name).arg(&claim.owner).arg("NX").clone();
    if let Some(lease) = lease {
        set.arg("PX").arg(lease.as_millis() as u64);
    }
    sale.stepper.iter().for_each(|it| *it.lock.lock() = Some((locks.clone(), claim.clone())));
    sale.wait_for(|_| async { Ok(redis.send::<Option<String>>(&set, sale.transcript()).await?) })
        .await?;
    Ok(claim)
}

/// The lease that the story gave this buyer.
pub fn lease(sale: &Sale) -> Duration {
    sale.stepper.as_ref().and_then(|stepper| stepper.lease).unwrap_or(LONG_LEASE)
}

/// A release that does not ask whose lock it is.
pub async fn delete_lock(sale: &Sale) -> Result<(), Fault> {
    let delete = cmd("DEL").arg(lock_name(sale.request.event_id)).clone();
    sale.shop.backends.redis()?.send::<()>(&delete, sale.transcript()).await?;
    sale.released("I have let my lock go").await;
    Ok(())
}
