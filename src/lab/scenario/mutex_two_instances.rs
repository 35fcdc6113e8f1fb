//! A and B both get "the" lock, because they are in different processes.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{shop::Server, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "mutex-two-instances",
    broken: "Each process has its own mutex",
    fixed_by: "a distributed lock",
    invariant: invariant::NO_OVERSELL,
    lesson: "A mutex holds back only the buyers in its own process, so it passes every test until \
             a second instance starts. A lock has to live where all who compete for it can see it.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Strategy("mutex"),
        fixed: parts::REDIS_LOCK,
        tell: |play| Box::pin(story(play)),
    },
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.note("the balancer sends A to instance 1, and B to instance 2").await?;
    play.until(a, Point::Read).await?;
    play.until(b, Point::Read).await?;
    play.finish(&[a, b]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(play.last_step(b, Point::Locked)))
}
