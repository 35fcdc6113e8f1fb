//! Three of the five servers come back with nothing in memory, and vote again.

use super::{Finding, Play, Scenario, Seller, invariant, parts};
use crate::{backends::Server, strategy::Point};

pub static SCENARIO: Scenario = Scenario {
    name: "redlock-restart",
    broken: "Servers restart empty and grant a second majority",
    fixed_by: "fencing",
    invariant: invariant::NO_OVERSELL,
    lesson: "Two majorities must share a server, which only helps if that server remembers its \
             vote. More servers make a lost lock rarer, and only the fence makes it harmless.",
    needs: &[Server::Redlock],
    tickets: 1,
    broken_seller: parts::REDLOCK,
    fixed_seller: Seller::Strategy("redlock"),
    story: |play| Box::pin(story(play)),
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.wait_for_key_on_every_redis().await?;
    for server in &mut play.redis[..3] {
        server.restart().await?;
    }
    play.note("three of the five Redis servers are killed, and restart empty").await?;
    play.finish(&[b, a]).await?;
    invariant::no_oversell(play).await
}
