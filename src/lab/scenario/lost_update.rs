//! A transaction makes B's write wait for A's commit. It does not make B read again.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::strategy::{Attempt, Point, Sale};

pub static SCENARIO: Scenario = Scenario {
    name: "lost-update",
    broken: "Both write the same count, even inside a transaction",
    fixed_by: "a row lock",
    invariant: invariant::NO_OVERSELL,
    lesson: "At READ COMMITTED a transaction does not keep what you read from changing, and the \
             counter even looks right afterwards. Lock the row before you read it, or write only \
             if its version is unchanged.",
    needs: &[],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(None, |sale| Box::pin(in_a_plain_transaction(sale))),
        fixed: Seller::Strategy("row-lock"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn in_a_plain_transaction(sale: &Sale) -> Attempt {
    let mut db = sale.connect().await?;
    db.begin("BEGIN").await?;
    let attempt = parts::read_and_write(sale, &mut db).await;
    parts::end_transaction(&mut db, attempt).await
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.note("each buyer works inside BEGIN ... COMMIT").await?;
    play.until(a, Point::Read).await?;
    play.until(b, Point::Read).await?;
    play.until(a, Point::Written).await?;
    play.until(b, Point::Written).await?; // has to wait for A's commit
    play.finish(&[a, b]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(play.last_step(b, Point::Read)))
}
