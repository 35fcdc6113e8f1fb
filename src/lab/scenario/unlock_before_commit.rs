//! The lock is inside the transaction, as when a `@Transactional` method locks in its body.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{
    shop::{LEASE, LockKind::Redis, Server},
    strategy::{Attempt, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "unlock-before-commit",
    broken: "The next holder reads the old stock",
    fixed_by: "committing first",
    invariant: invariant::NO_OVERSELL,
    lesson: "Nobody else can see a write until it is committed, so a holder that unlocks first \
             hands over the old stock. Put the whole transaction inside the lock, never the lock \
             inside the transaction.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(Some(Redis), |sale| Box::pin(unlock_then_commit(sale))),
        fixed: Seller::Lab(Some(Redis), |sale| Box::pin(commit_then_unlock(sale))),
        tell: |play| Box::pin(story(play)),
    },
};

async fn unlock_then_commit(sale: &Sale) -> Attempt {
    let mut db = sale.connect().await?;
    db.begin("BEGIN").await?;
    let guard = sale.lock(Redis, LEASE).await?;
    let attempt = parts::read_and_write(sale, &mut db).await;
    sale.unlock(guard).await;
    parts::end_transaction(&mut db, attempt).await
}

async fn commit_then_unlock(sale: &Sale) -> Attempt {
    let mut db = sale.connect().await?;
    let guard = sale.lock(Redis, LEASE).await?;
    db.begin("BEGIN").await?;
    let attempt = parts::read_and_write(sale, &mut db).await;
    let attempt = parts::end_transaction(&mut db, attempt).await;
    sale.unlock(guard).await;
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.until(a, Point::Released).await?;
    play.until(b, Point::Read).await?;
    play.finish(&[a, b]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(play.last_step(a, Point::Released)))
}
