//! Each holder gets a rising token, and Postgres refuses one that is lower than the last that it
//! has seen. But it only sees a token at a write, and B has not written yet.

use redis::cmd;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts::READ,
    play::Play,
    variant::Seller,
};
use crate::{
    lab::moment::stock_and_fence,
    shop::{LEASE, LockKind::Redis, Server},
    strategy::{Attempt, Outcome::*, Point, Sale},
};

pub static SCENARIO: Scenario = Scenario {
    name: "fence-at-write-only",
    broken: "The stale write lands between the new holder's read and write",
    fixed_by: "claiming at the read",
    invariant: invariant::NO_OVERSELL,
    lesson: "A token that is checked only at the write keeps the writes in order, and still lets \
             both rest on the same read. Claim the fence in the statement that reads, and write \
             only if it is still yours.",
    needs: &[Server::Redis],
    story: Story::Sale {
        tickets: 1,
        broken: Seller::Lab(Some(Redis), |sale| Box::pin(check_token_at_write(sale))),
        fixed: Seller::Strategy("redis-lock"),
        tell: |play| Box::pin(story(play)),
    },
};

async fn check_token_at_write(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    let guard = sale.lock(Redis, LEASE).await?;
    let redis = sale.shop.backends.redis()?;
    let token: i64 = redis.send(cmd("INCR").arg("token"), sale.transcript()).await?;
    sale.pause(Point::Checked, &format!("my token is {token}")).await;

    let mut db = sale.connect().await?;
    let [left] = db.read(READ, &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        let write = "UPDATE events SET remaining = $2, fence = $3 WHERE id = $1 AND fence <= $3";
        outcome =
            db.sell(write, &[&event, &(left - quantity), &token]).await?.map_or(FencedOff, Sold);
    }
    sale.unlock(guard).await;
    Ok(outcome)
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    play.stage.figures = stock_and_fence;
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.freeze_a().await?;
    play.wait_for_expiry(a, "A's lease runs out").await?;
    play.until(b, Point::Read).await?;
    play.thaw_a().await?;
    play.until(a, Point::Released).await?; // A writes before B does
    play.finish(&[b, a]).await?;
    Ok(invariant::no_oversell(play).await?.caused_by(play.last_step(a, Point::Committed)))
}
