//! Only the holder can release the lock, and the holder is dead.

use redis::cmd;

use super::{Finding, Play, Scenario, Seller, invariant, parts};
use crate::{
    backends::{LockKind::RedisSetnx, Server},
    lock::{Claim, Lease},
    strategy::{Attempt, Point, Sale, lock_name},
};

pub static SCENARIO: Scenario = Scenario {
    name: "crash-without-expiry",
    broken: "The holder is killed; nobody sells again",
    fixed_by: "an expiry",
    invariant: invariant::PROGRESS,
    lesson: "A killed process runs no clean-up, so a lock that only its holder can free stays \
             taken for good. Give it an expiry, in the same command that takes it.",
    needs: &[Server::Redis],
    tickets: 1,
    broken_seller: Seller::Lab(Some(RedisSetnx), |sale| Box::pin(lock_with_no_expiry(sale))),
    fixed_seller: Seller::Strategy("redis-setnx"),
    story: |play| Box::pin(story(play)),
};

async fn lock_with_no_expiry(sale: &Sale) -> Attempt {
    let redis = sale.shop.backends.redis()?;
    let locks = sale.shop.backends.locks(RedisSetnx)?;
    let claim = Claim::new(&lock_name(sale.request.event_id), Lease::default());
    sale.stepper.iter().for_each(|it| *it.lock.lock() = Some((locks.clone(), claim.clone())));

    let set = cmd("SET").arg(&claim.name).arg(&claim.owner).arg("NX").clone();
    sale.wait_for(|_| async { Ok(redis.send::<Option<String>>(&set, sale.transcript()).await?) })
        .await?;
    let attempt = parts::read_and_write(sale, &mut sale.connect().await?).await;
    parts::delete_lock(sale).await?;
    attempt
}

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let (a, b) = (play.enter_with_short_lease("A").await?, play.enter("B").await?);
    play.until(a, Point::Locked).await?;
    play.instances[0].crash();
    play.note("SIGKILL ends A's instance").await?;

    play.until(b, Point::Locked).await?;
    let time_to_live: i64 = play.redis_link()?.command(cmd("PTTL").arg(play.lock_name())).await?;
    match time_to_live {
        -1 => play.note("Redis says that the key will never expire (PTTL is -1)").await?,
        _ => play.wait_for_expiry(a, "A's lease runs out, and Redis drops the key").await?,
    }
    play.finish(&[b]).await?;

    invariant::progress(play).await
}
