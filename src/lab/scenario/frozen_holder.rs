//! The watchdog lives in the holder's process, and stops with it.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{lab::moment::stock_and_fence, shop::Server, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "frozen-holder",
    broken: "SIGSTOP freezes the watchdog too",
    fixed_by: "fencing",
    invariant: invariant::NO_OVERSELL,
    lesson: "A process can stop at any line for any time, and wakes up sure that it still holds \
             the lock. Only the database can stop it then, by refusing a write whose token is no \
             longer the latest.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: parts::REDIS_LOCK,
        fixed: Seller::Strategy("redis-lock"),
        tell: |play| Box::pin(story(play, "nothing renews A's lease, and it runs out")),
    },
};

/// `loss` tells how this kind of lock is taken from a frozen holder.
pub(super) async fn story(play: &mut Play, loss: &str) -> anyhow::Result<Finding> {
    play.stage.figures = stock_and_fence;
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.freeze_a().await?;
    let freeze = play.last_line();
    play.wait_for_expiry(a, loss).await?;
    play.finish(&[b]).await?;
    play.thaw_a().await?;
    play.finish(&[a]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(freeze))
}
