//! Each holder gets a rising token, and Postgres refuses one that is lower than the last that it
//! has seen. But it only sees a token at a write, and B has not written yet.

use redis::cmd;

use super::{Finding, Play, Scenario, Seller, invariant, parts::write_by_hand};
use crate::{
    backends::{LEASE, LockKind::Redis, Server},
    fault::Fault,
    pause::{Point, Step},
    strategy::{Outcome, Sale},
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
    tickets: 1,
    broken_seller: Seller::Lab(Some(Redis), |sale| Box::pin(check_token_at_write(sale))),
    fixed_seller: Seller::Strategy("redis-lock"),
    story: |play| Box::pin(story(play)),
};

async fn check_token_at_write(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    let guard = sale.lock(Redis, LEASE).await?;
    let token: i64 = sale.shop.backends.redis()?.command(cmd("INCR").arg("token")).await?;
    sale.pause(|| Step::new(Point::Checked, "INCR token", format!("my token is {token}"))).await;

    let decision = sale.decide(db.read(sale).await?);
    let set = format!("remaining = {}, fence = {token}", decision.remaining);
    let not_stale = format!("fence <= {token}");
    let written = write_by_hand(sale, &mut db, &decision, &set, Some(&not_stale)).await?;
    sale.unlock(guard).await;
    if written { Ok(decision.answer()) } else { Err(Fault::Busy("a fresh token")) }
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Read).await?;
    play.freeze_a().await?;
    play.wait_for_expiry(a, "A's lease runs out").await?;
    play.until(b, Point::Read).await?;
    play.thaw_a().await?;
    play.until(a, Point::Released).await?; // A writes before B does
    play.finish(&[b, a]).await?;
    invariant::no_oversell(play).await
}
