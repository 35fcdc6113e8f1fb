//! The watchdog lives in the holder's process, and stops with it.

use super::{Finding, Play, Scenario, Seller, invariant, parts};
use crate::{backends::Server, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "frozen-holder",
    broken: "SIGSTOP freezes the watchdog too",
    fixed_by: "fencing",
    invariant: invariant::NO_OVERSELL,
    lesson: "A process can stop at any line for any time, and wakes up sure that it still holds \
             the lock. Only the database can stop it then, by refusing a write whose token is no \
             longer the latest.",
    needs: &[Server::Redis],
    tickets: 1,
    broken_seller: parts::REDIS_LOCK,
    fixed_seller: Seller::Strategy("redis-lock"),
    story: |play| Box::pin(story(play, "nothing renews A's lease, and it runs out")),
};

/// `loss` tells how this kind of lock is taken from a frozen holder.
pub(super) async fn story(play: &mut Play, loss: &str) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.freeze_a().await?;
    play.wait_for_expiry(a, loss).await?;
    play.finish(&[b]).await?;
    play.thaw_a().await?;
    play.finish(&[a]).await?;
    invariant::no_oversell(play).await
}
