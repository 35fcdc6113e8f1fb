//! The owner check is there, but as a command of its own: check-then-decrement again, on the lock.

use redis::cmd;

use super::{Finding, Play, Scenario, Seller, Variant, invariant, parts};
use crate::{
    backends::{LockKind::RedisSetnx, Server},
    strategy::{Attempt, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "check-then-delete",
    broken: "The lease ends between the check and the delete",
    fixed_by: "one Lua script",
    invariant: invariant::SUCCESSORS_LOCK_SURVIVES,
    lesson: "GET and then DEL leaves a gap in which the lock can pass to somebody else. Redis runs \
             a Lua script with nothing in between, so check and delete in one.",
    needs: &[Server::Redis],
    tickets: 2,
    broken_seller: Seller::Lab(Some(RedisSetnx), |sale| Box::pin(get_then_del(sale))),
    fixed_seller: Seller::Strategy("redis-setnx"),
    story: |play| Box::pin(story(play)),
};

async fn get_then_del(sale: &Sale) -> Attempt {
    let guard = sale.lock(RedisSetnx, parts::NO_WATCHDOG).await?;
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;

    let redis = sale.shop.backends.redis()?;
    let owner: Option<String> =
        redis.send(cmd("GET").arg(&guard.claim().name), sale.transcript()).await?;
    if owner.as_ref() == Some(&guard.claim().owner) {
        sale.pause(Point::Checked, "the lock is still mine").await;
        parts::delete_lock(sale).await?;
    }
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    // A stalls at the last instant before the delete. A script has no instant after its check.
    let last_instant = match play.variant {
        Variant::Broken => Point::Checked,
        Variant::Fixed => Point::Committed,
    };
    play.until(a, last_instant).await?;
    play.wait_for_expiry(a, "A stalls just before its delete, and its lease runs out").await?;
    play.until(b, Point::Read).await?;
    play.until(a, Point::Released).await?;
    let finding = invariant::successors_lock_survives(play, b).await?;

    play.finish(&[a, b]).await?;
    Ok(finding)
}
