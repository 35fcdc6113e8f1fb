//! Code that several scenarios' sellers share. It runs inside an instance.

use super::Seller;
use crate::{
    backends::{LEASE, LOCK_TIMEOUT, LockKind},
    domain::Decision,
    fault::Fault,
    lock::Lease,
    pause::{Point, Step},
    strategy::{ALWAYS, Outcome, Sale, Session, lock_name},
};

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
pub async fn unfenced(sale: &Sale, lock: LockKind, lease: Lease) -> Outcome {
    let guard = sale.lock(lock, lease).await?;
    let outcome = read_and_write(sale).await;
    sale.unlock(guard).await;
    outcome
}

/// The work that a lock is there to protect.
pub async fn read_and_write(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    let decision = sale.decide(db.read(sale).await?);
    db.write(&ALWAYS, &decision).await?;
    Ok(decision.answer())
}

/// A release that does not ask whose lock it is.
pub async fn delete_lock(sale: &Sale) -> Result<(), Fault> {
    let delete = redis::cmd("DEL").arg(lock_name(sale.event_id())).clone();
    sale.shop.backends.redis()?.command::<()>(&delete).await?;
    sale.pause(|| Step::new(Point::Released, "DEL lock", "I have let my lock go")).await;
    Ok(())
}

/// Like `Session::write`, for an UPDATE that no strategy has. `set` and `condition` are SQL.
pub async fn write_by_hand(
    sale: &Sale,
    session: &mut Session<'_>,
    decision: &Decision,
    set: &str,
    condition: Option<&str>,
) -> Result<bool, Fault> {
    let Some(order) = decision.new_orders().next() else {
        return Ok(true);
    };
    let sql = format!(
        "WITH written AS (
             UPDATE events SET {set}, sold = sold + 1, version = version + 1
             WHERE id = $1 AND {} RETURNING id
         )
         INSERT INTO orders (event_id, id, created_at, quantity, status, buyer)
         SELECT id, $2, now(), 1, 'confirmed', $3 FROM written RETURNING true",
        condition.unwrap_or("true")
    );
    let written =
        !session.db.write(&sql, &[&order.event_id, &order.id, &order.buyer]).await?.is_empty();

    let condition = condition.map(|condition| format!(" WHERE {condition}")).unwrap_or_default();
    let statement = format!("UPDATE events SET {set}{condition}; INSERT INTO orders");
    let (point, belief) = match written {
        true => (Point::Committed, "my order is committed"),
        false => (Point::Rejected, "no row met the condition"),
    };
    sale.pause(|| Step::new(point, statement, belief).with_sql(&sql)).await;
    Ok(written)
}
