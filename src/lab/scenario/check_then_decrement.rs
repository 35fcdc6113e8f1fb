//! The check is one statement and the decrement is another, so a second buyer fits in between.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts::READ,
    play::Play,
    variant::Seller,
};
use crate::strategy::{Attempt, Outcome::*, Point, Sale};

pub static SCENARIO: Scenario = Scenario {
    name: "check-then-decrement",
    broken: "Two buyers see the last ticket; stock goes to -1",
    fixed_by: "a conditional update",
    invariant: invariant::NO_OVERSELL,
    lesson: "A check says what was true when it ran, and another buyer can act before you do. \
             Put the check in the UPDATE's WHERE clause, so that nothing fits between the two.",
    needs: &[],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(None, |sale| Box::pin(check_then_decrement(sale))),
        fixed: Seller::Strategy("atomic"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn check_then_decrement(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let mut db = sale.connect().await?;
    let [left] = db.read(READ, &[&event]).await?;
    if left < quantity {
        return Ok(SoldOut);
    }
    let take = "UPDATE events SET remaining = remaining - $2 WHERE id = $1";
    Ok(db.sell(take, &[&event, &quantity]).await?.map_or(SoldOut, Sold))
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.until(b, Point::Read).await?;
    play.finish(&[a, b]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(play.last_step(b, Point::Read)))
}
