//! Redis answers before it replicates. The primary dies in between, and its replica takes over.
//! Under Redlock the same happens to one server of five.

use anyhow::Context;
use redis::cmd;

use super::{
    invariant::{self, Finding},
    outline::{Scenario, Story},
    parts,
    play::{Play, wait_until},
};
use crate::{
    lab::{
        cluster::Process,
        proxy::{Network, Proxy},
    },
    lock::RedisLink,
    shop::Server,
    strategy::Point,
};

pub static SCENARIO: Scenario = Scenario {
    name: "redis-failover",
    broken: "A promoted replica never saw the lock",
    fixed_by: "Redlock",
    invariant: invariant::ONE_HOLDER,
    lesson: "Redis grants a lock before its replica has heard of it, so a failover can forget a \
             lock that is held. Redlock asks a majority of independent servers, and one that \
             forgets is outvoted.",
    needs: &[Server::Redis, Server::Redlock],
    story: Story::Sale {
        tickets: 1,
        broken: parts::REDIS_LOCK,
        fixed: parts::REDLOCK,
        tell: |play| Box::pin(story(play)),
    },
};

async fn story(play: &mut Play) -> anyhow::Result<Finding> {
    let replication = Proxy::to(play.redis[0].port()).await?;
    let replica = start_replica(play, &replication).await?;
    replication.set(Network::Silent);
    let primary = if play.redis.len() == 1 { "Redis" } else { "one Redis of the five" };
    play.note(&format!("{primary} has a replica, and replication stalls")).await?;

    let a = play.enter("A").await?;
    play.until(a, Point::Read).await?;
    play.wait_for_key_on_every_redis().await?;

    play.redis[0].crash();
    RedisLink::new(&replica.url)?.command::<()>(cmd("REPLICAOF").arg("NO").arg("ONE")).await?;
    play.switch_redis(replica).await?;
    play.note(&format!("{primary} is killed, and its replica is promoted")).await?;
    let failover = play.last_line();

    let b = play.enter("B").await?;
    play.until(b, Point::Locked).await?;
    let finding = invariant::one_holder(play, a).await?;

    play.until(b, Point::Read).await?;
    play.finish(&[a, b]).await?;
    Ok(finding.caused_by(failover))
}

/// Returns once it is in step with the first Redis.
async fn start_replica(play: &Play, link: &Proxy) -> anyhow::Result<Process> {
    let no_delay = cmd("CONFIG").arg("SET").arg("repl-diskless-sync-delay").arg(0).clone();
    play.redis_link()?.command::<()>(&no_delay).await?;
    let primary = url::Url::parse(&play.redis[0].url)?;
    let password = primary.password().context("the primary has no password")?;
    let settings = format!("replicaof 127.0.0.1 {}\nmasterauth {password}", link.port);
    let replica = Process::redis(&settings).await?;

    let redis = RedisLink::new(&replica.url)?;
    let in_step = || async {
        let info: String = redis.command(cmd("INFO").arg("replication")).await?;
        Ok(info.contains("master_link_status:up"))
    };
    wait_until("the replica's first sync", in_step).await?;
    Ok(replica)
}
