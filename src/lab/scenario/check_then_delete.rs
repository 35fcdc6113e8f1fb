//! The owner check is there, but as a command of its own: check-then-decrement again, on the lock.

use redis::cmd;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::{Seller, Variant},
};
use crate::{
    shop::{LockKind::RedisSetnx, Server},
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
    story: Story::Sale {
        tickets: 2,
        broken: Seller::Lab(Some(RedisSetnx), |sale| Box::pin(get_then_del(sale))),
        fixed: Seller::Strategy("redis-setnx"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn get_then_del(sale: &Sale) -> Attempt {
    let lock = parts::set_lock(sale, Some(parts::lease(sale))).await?;
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;

    let redis = sale.shop.backends.redis()?;
    let owner: Option<String> = redis.send(cmd("GET").arg(&lock.name), sale.transcript()).await?;
    if owner.as_ref() == Some(&lock.owner) {
        sale.pause(Point::Checked, "the lock is still mine").await;
        parts::delete_lock(sale).await?;
    } else {
        sale.released("my lock has gone, so I delete nothing").await;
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
    Ok(finding.caused_by(play.last_step(a, Point::Checked)))
}
