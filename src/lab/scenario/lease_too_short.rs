//! A is alive and working, only for longer than it had guessed.

use redis::cmd;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::{Play, wait_until},
    variant::Seller,
};
use crate::{
    shop::{LockKind::Redis, Server},
    strategy::Point,
};

pub static SCENARIO: Scenario = Scenario {
    name: "lease-too-short",
    broken: "Slow work outlives the lease",
    fixed_by: "the watchdog",
    invariant: invariant::ONE_HOLDER,
    lesson: "A short lease ends under slow work, and a long one stops all sales after a crash. \
             Keep it short, and let a watchdog renew it for as long as its holder lives.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(Some(Redis), |sale| {
            Box::pin(parts::unfenced(sale, Redis, parts::NO_WATCHDOG))
        }),
        fixed: parts::REDIS_LOCK,
        tell: |play| Box::pin(story(play)),
    },
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.still_holds(a).await?;
    outlive_the_lease(play).await?;
    play.note("A's work takes longer than the lease that it asked for").await?;
    play.until(b, Point::Locked).await?;
    let finding = invariant::one_holder(play, a).await?;

    play.until(b, Point::Read).await?;
    play.finish(&[a, b]).await?;
    Ok(finding.caused_by(play.last_step(a, Point::Locked)))
}

/// Waits until Redis drops a key of the lab's own, which has the same lease and was set later.
async fn outlive_the_lease(play: &Play) -> anyhow::Result<()> {
    let (redis, lease) = (play.redis_link()?, play.short_lease.as_millis() as u64);
    redis.command::<()>(cmd("SET").arg("timer").arg("").arg("PX").arg(lease)).await?;
    let has_ended = || async { Ok(!redis.command::<bool>(cmd("EXISTS").arg("timer")).await?) };
    wait_until("the end of one lease", has_ended).await
}
