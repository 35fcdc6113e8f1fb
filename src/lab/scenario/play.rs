//! What a story about a sale is told with: two instances, their lock servers, and the stage directions.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::variant::{Seller, Variant};
use crate::{
    lab::{
        api::Api,
        cluster::{Cluster, Plan, Process, REDLOCK_SERVERS, Signal},
        moment::last_step,
        stage::{LONG_LEASE, MAX_STEPS, Stage},
    },
    lock::RedisLink,
    shop::{Addresses, LockKind, Server},
    store::{Patience, Pool},
    strategy::{self, Point, lock_name},
};

/// For the one actor whose lease is to run out. All others get [`LONG_LEASE`].
pub const SHORT_LEASE: Duration = Duration::from_millis(1500);
pub const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// The story did not happen as written, so it has no verdict.
#[derive(Debug, thiserror::Error)]
#[error("this machine is so busy that a lease ran out too early in the story")]
pub struct LeaseEndedEarly;

pub struct Play {
    pub variant: Variant,
    pub stage: Stage,
    /// Actor A is alone on the first, which a story may freeze or kill. The others use the second.
    pub instances: Vec<Process>,
    /// One server for a Redis lock, five for Redlock.
    pub redis: Vec<Process>,
    /// The lab's own connection, which verdicts are read through.
    pub postgres: Pool,
    pub short_lease: Duration,
    seller: String,
    plan: Plan,
    addresses: Addresses,
}

impl Play {
    pub async fn open(
        cluster: &Cluster,
        (scenario, variant): (&str, Variant),
        seller: Seller,
        tickets: u32,
        short_lease: Duration,
    ) -> anyhow::Result<Self> {
        // An event of the lab's own code promises nothing, so it is listed under `none`.
        let (seller, listed_as, lock) = match seller {
            Seller::Lab(lock, _) => (format!("{scenario}/{variant}"), "none", lock),
            Seller::Strategy(name) => {
                (name.into(), name, strategy::find(name).map_err(anyhow::Error::msg)?.lock)
            }
        };
        let redis_servers = match lock.map(LockKind::server) {
            Some(Server::Redis) => 1,
            Some(Server::Redlock) => REDLOCK_SERVERS,
            _ => 0,
        };
        let redis = try_join_all((0..redis_servers).map(|_| Process::redis(""))).await?;
        let addresses = with_redis(cluster.addresses(), &redis);

        let plan = Plan { flags: vec!["--lab".into(), "--no-jobs".into()], ..cluster.plan.clone() };
        let start = |name| Process::instance(&plan, name, &addresses);
        let instances = try_join_all(["instance-1", "instance-2"].map(start)).await?;
        let observer = Api::new(&instances[1].url, plan.tokens.admin())?;
        let title = format!("Scenario {scenario}, {variant}");
        Ok(Self {
            variant,
            stage: Stage::new(&observer, &title, tickets, listed_as, lock).await?,
            instances,
            redis,
            postgres: Pool::new(&cluster.postgres.url, 1, Patience::Long)?,
            seller,
            short_lease,
            plan,
            addresses,
        })
    }

    pub fn api(&self, url: &str) -> anyhow::Result<Api> {
        Api::new(url, self.plan.tokens.admin())
    }

    pub async fn enter(&mut self, name: &str) -> anyhow::Result<usize> {
        self.enter_with_lease(name, LONG_LEASE).await
    }

    pub async fn enter_with_short_lease(&mut self, name: &str) -> anyhow::Result<usize> {
        self.enter_with_lease(name, self.short_lease).await
    }

    async fn enter_with_lease(&mut self, name: &str, lease: Duration) -> anyhow::Result<usize> {
        let instance = self.api(&self.instances[self.stage.actors.len().min(1)].url)?;
        self.stage.enter(name, &instance, &self.seller, Some(lease)).await
    }

    /// Moves the actor on to `point`. It stops sooner if it has to wait, or has its answer.
    pub async fn until(&mut self, actor: usize, point: Point) -> anyhow::Result<()> {
        for _ in 0..MAX_STEPS {
            let reached = self.stage.step(actor).await?;
            self.stage.follow_postgres_waiters().await?;
            if [point, Point::Blocked, Point::Answered].contains(&reached) {
                return Ok(());
            }
        }
        bail!("{} did not reach `{point}` in {MAX_STEPS} steps", self.name(actor))
    }

    /// Lets each actor in turn go as far as it can.
    pub async fn finish(&mut self, actors: &[usize]) -> anyhow::Result<()> {
        for &actor in actors {
            self.until(actor, Point::Answered).await?;
        }
        Ok(())
    }

    pub async fn note(&mut self, what: &str) -> anyhow::Result<()> {
        self.stage.note(what).await
    }

    pub fn name(&self, actor: usize) -> &str {
        &self.stage.actors[actor].name
    }

    /// The line at which the actor last reached the point.
    pub fn last_step(&self, actor: usize, point: Point) -> Option<usize> {
        last_step(&self.stage.moments, self.name(actor), point)
    }

    pub fn last_line(&self) -> Option<usize> {
        self.stage.moments.len().checked_sub(1)
    }

    pub fn lock_name(&self) -> String {
        lock_name(self.stage.event.id)
    }

    /// A connection of the lab's own to the first Redis server.
    pub fn redis_link(&self) -> anyhow::Result<RedisLink> {
        RedisLink::new(&self.redis.first().context("this scenario has no Redis")?.url)
    }

    /// The actor that holds the lock, by the lock server's word.
    pub async fn holder(&self) -> anyhow::Result<Option<usize>> {
        let holders = self.stage.observe().await?.holders;
        Ok(self.stage.actors.iter().position(|actor| holders.contains(&actor.name)))
    }

    /// Makes sure that the story has got this far within the actor's short lease.
    pub async fn still_holds(&self, actor: usize) -> anyhow::Result<()> {
        ensure!(self.holder().await? == Some(actor), LeaseEndedEarly);
        Ok(())
    }

    /// Waits until the lock server itself has taken the lock from the actor.
    pub async fn wait_for_expiry(&mut self, actor: usize, what: &str) -> anyhow::Result<()> {
        self.still_holds(actor).await?;
        let play = &*self;
        wait_until(what, || async { Ok(play.holder().await? != Some(actor)) }).await?;
        self.note(what).await
    }

    /// Stops A's whole process, as a long garbage collection or a paused virtual machine would.
    pub async fn freeze_a(&mut self) -> anyhow::Result<()> {
        self.instances[0].signal(Signal::SIGSTOP);
        self.note("SIGSTOP freezes A's instance").await
    }

    pub async fn thaw_a(&mut self) -> anyhow::Result<()> {
        self.instances[0].signal(Signal::SIGCONT);
        self.note("SIGCONT: A carries on from where it was").await
    }

    /// Redlock grants as soon as a majority has answered, so the other keys can come later.
    pub async fn wait_for_key_on_every_redis(&self) -> anyhow::Result<()> {
        let exists = redis::cmd("EXISTS").arg(self.lock_name()).clone();
        for server in &self.redis {
            let link = RedisLink::new(&server.url)?;
            wait_until("the lock's key", || async { Ok(link.command(&exists).await?) }).await?;
        }
        Ok(())
    }

    /// Puts another server in the first Redis's place, for the second instance.
    /// Call it before anyone but A has entered.
    pub async fn switch_redis(&mut self, server: Process) -> anyhow::Result<()> {
        self.redis[0] = server;
        let addresses = with_redis(self.addresses.clone(), &self.redis);
        self.instances[1] = Process::instance(&self.plan, "instance-2", &addresses).await?;
        self.stage.observer = self.api(&self.instances[1].url)?;
        Ok(())
    }
}

fn with_redis(addresses: Addresses, servers: &[Process]) -> Addresses {
    let urls: Vec<&str> = servers.iter().map(|server| &*server.url).collect();
    Addresses {
        redis_url: urls.first().map(|url| url.to_string()),
        redlock_urls: (urls.len() > 1).then(|| urls.join(",")),
        ..addresses
    }
}

pub async fn wait_until<F>(what: &str, has_happened: impl Fn() -> F) -> anyhow::Result<()>
where
    F: Future<Output = anyhow::Result<bool>>,
{
    let deadline = Instant::now() + LONGEST_WAIT;
    while !has_happened().await? {
        ensure!(Instant::now() < deadline, "waited {LONGEST_WAIT:?} in vain for this: {what}");
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}
