//! Three of the five servers come back with nothing in memory, and vote again.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{lab::moment::stock_and_fence, shop::Server, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "redlock-restart",
    broken: "Servers restart empty and grant a second majority",
    fixed_by: "fencing",
    invariant: invariant::NO_OVERSELL,
    lesson: "Two majorities must share a server, which only helps if that server remembers its \
             vote. More servers make a lost lock rarer, and only the fence makes it harmless.",
    needs: &[Server::Redlock],
    story: Story::Sale {
        tickets: 1,
        broken: parts::REDLOCK,
        fixed: Seller::Strategy("redlock"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    play.stage.figures = stock_and_fence;
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.wait_for_key_on_every_redis().await?;
    for server in &mut play.redis[..3] {
        server.restart().await?;
    }
    play.note("three of the five Redis servers are killed, and restart empty").await?;
    let restart = play.last_line();
    play.finish(&[b, a]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(restart))
}
