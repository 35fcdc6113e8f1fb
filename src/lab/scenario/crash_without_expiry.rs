//! Only the holder can release the lock, and the holder is dead.

use redis::cmd;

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
    name: "crash-without-expiry",
    broken: "The holder is killed; nobody sells again",
    fixed_by: "an expiry",
    invariant: invariant::PROGRESS,
    lesson: "A killed process runs no clean-up, so a lock that only its holder can free stays \
             taken for good. Give it an expiry, in the same command that takes it.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(Some(RedisSetnx), |sale| Box::pin(lock_with_no_expiry(sale))),
        fixed: Seller::Strategy("redis-setnx"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn lock_with_no_expiry(sale: &Sale) -> Attempt {
    parts::set_lock(sale, None).await?; // SET name owner NX
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;
    parts::delete_lock(sale).await?;
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Locked).await?;
    play.instances[0].crash();
    play.note("SIGKILL ends A's instance").await?;

    play.until(b, Point::Locked).await?;
    let time_to_live: i64 = play.redis_link()?.command(cmd("PTTL").arg(play.lock_name())).await?;
    match time_to_live {
        -1 => play.note("Redis says that the key will never expire (PTTL is -1)").await?,
        _ => play.wait_for_expiry(a, "A's lease runs out, and Redis drops the key").await?,
    }
    play.finish(&[b]).await?;

    Ok(invariant::progress(play).await?.caused_by(play.last_step(a, Point::Locked)))
}
