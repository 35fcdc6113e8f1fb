//! A sale takes the lock, and calls a helper that takes the same lock to be safe.

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::Play,
    variant::Seller,
};
use crate::{
    domain::Fault,
    shop::{LEASE, LockKind::Redis, Server},
    strategy::{Attempt, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "self-deadlock",
    broken: "A holder asks for its own lock",
    fixed_by: "re-entry",
    invariant: invariant::PROGRESS,
    lesson: "A lock that does not know its holder makes that holder wait for itself, while the \
             watchdog keeps the lease alive. A reentrant lock counts its owner's holds, and is \
             free when the count is back at zero.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(Some(Redis), |sale| Box::pin(lock_twice(sale))),
        fixed: Seller::Lab(Some(Redis), |sale| Box::pin(lock_and_reenter(sale))),
        tell: |play| Box::pin(story(play)),
    },
};

async fn lock_twice(sale: &Sale) -> Attempt {
    let outer = sale.lock(Redis, LEASE).await?;
    let inner = sale.lock(Redis, LEASE).await?; // as a new owner
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;
    sale.unlock(inner).await;
    sale.unlock(outer).await;
    attempt
}

async fn lock_and_reenter(sale: &Sale) -> Attempt {
    let outer = sale.lock(Redis, LEASE).await?;
    let inner = outer.reenter().await?.ok_or(Fault::Busy("a lock that was lost"))?;
    sale.pause(Point::Locked, "I hold the lock twice").await;
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;
    inner.release().await?;
    sale.pause(Point::Checked, "I still hold it once").await;
    sale.unlock(outer).await;
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter("A").await?, play.enter("B").await?);
    play.until(a, Point::Locked).await?;
    play.until(b, Point::Locked).await?;
    play.note("A calls a helper, which asks for the same lock").await?;
    play.finish(&[a, b]).await?;
    invariant::progress(play).await
}
