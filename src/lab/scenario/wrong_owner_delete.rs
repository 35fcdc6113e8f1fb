//! A's release is a plain DEL. By the time that A gets to it, the key is B's.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{
    shop::{LockKind::RedisSetnx, Server},
    strategy::{Attempt, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "wrong-owner-delete",
    broken: "A overruns and deletes B's lock; C walks in beside B",
    fixed_by: "an owner check",
    invariant: invariant::SUCCESSORS_LOCK_SURVIVES,
    lesson: "Once a lock can expire, the key that you delete may be somebody else's. Store a value \
             that is unique to this acquisition, and delete the key only if it still has it.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 2,
        broken: Seller::Lab(Some(RedisSetnx), |sale| Box::pin(delete_blindly(sale))),
        fixed: Seller::Strategy("redis-setnx"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn delete_blindly(sale: &Sale) -> Attempt {
    parts::set_lock(sale, Some(parts::lease(sale))).await?; // SET name owner NX PX lease
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;
    parts::delete_lock(sale).await?;
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let a = play.enter_with_short_lease("A").await?;
    let (b, c) = (play.enter("B").await?, play.enter("C").await?);
    play.until(a, Point::Committed).await?;
    play.wait_for_expiry(a, "A is slow to finish, and its lease runs out").await?;
    play.until(b, Point::Read).await?;
    play.until(a, Point::Released).await?;
    let finding = invariant::successors_lock_survives(play, b).await?;

    play.until(c, Point::Read).await?;
    play.finish(&[a, b, c]).await?;
    Ok(finding)
}
