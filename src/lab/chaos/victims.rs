//! The cluster under attack, and the seeded storms that deal out its faults.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use tokio::time::sleep;

use super::{
    faults::{Fault, LONG_FAULT, Target},
    replication::Replication,
};
use crate::{
    lab::{
        cluster::{Cluster, Plan, Process},
        proxy::Proxy,
    },
    shop::Addresses,
};

/// How many faults of each kind took effect.
pub type Tally = BTreeMap<String, u64>;

pub struct Storm {
    victims: usize,
    /// For those that heal quickly. The others suffer each of their faults once.
    faults_per_victim: usize,
    /// The longest calm before a fault.
    calm_ms: u64,
    /// The share of faults that outlast a lease.
    long: f64,
}

impl Storm {
    pub const USUAL: Self = Self { victims: 6, faults_per_victim: 3, calm_ms: 400, long: 0.025 };
    /// As many faults as can be had in the time.
    pub const DENSE: Self =
        Self { victims: usize::MAX, faults_per_victim: 12, calm_ms: 500, long: 0.005 };
}

/// They take up to seconds to start again, to get a new standby or to elect a leader.
const SLOW_TO_HEAL: [&str; 5] = ["instance", "pooler", "Postgres", "Citus worker", "ZooKeeper"];

struct Victim<'a> {
    name: &'static str,
    target: Target<'a>,
    faults: &'static [Fault],
}

pub struct Victims {
    pub cluster: Cluster,
    replication: Option<Replication>,
    /// Only the last instance goes through it, so that the others sell while it is down.
    pooler: Option<Process>,
    /// Each instance has its own way to Postgres, so that one can be cut off while others sell.
    postgres_links: Vec<Proxy>,
    lock_server_links: Vec<Proxy>,
}

impl Victims {
    pub async fn start(plan: Plan, replicated: bool) -> anyhow::Result<Self> {
        let instances = plan.instances;
        let mut cluster =
            Cluster::start(Plan { instances: 0, ensemble: replicated, ..plan }).await?;
        let (replication, pooler) = match replicated {
            true => Some(Replication::start(&cluster.postgres).await?).unzip(),
            false => (None, None),
        };
        let (mut postgres_links, mut lock_server_links) = (Vec::new(), Vec::new());
        for number in 1..=instances {
            let (postgres, direct) = (&cluster.postgres, cluster.addresses());
            let database = match (&replication, &pooler) {
                (_, Some(pooler)) if number == instances => (pooler.url.clone(), pooler.port()),
                (Some(it), _) => (it.switch.in_front_of(&postgres.url), it.switch.port),
                (None, _) => (postgres.url.clone(), postgres.port()),
            };
            let [redis, zookeeper] = [&cluster.redis, &cluster.zookeeper]
                .map(|server| server.as_ref().map(|it| (it.url.clone(), it.port())));
            let addresses = Addresses {
                database_url: through_proxy(Some(database), &mut postgres_links).await?,
                redis_url: through_proxy(redis, &mut lock_server_links).await?,
                zookeeper_url: through_proxy(zookeeper, &mut lock_server_links)
                    .await?
                    .or(direct.zookeeper_url),
                ..direct
            };
            let name = format!("instance-{number}");
            cluster.instances.push(Process::instance(&cluster.plan, &name, &addresses).await?);
        }
        Ok(Self { cluster, replication, pooler, postgres_links, lock_server_links })
    }

    /// Harms several victims at once, each a few times, and returns when all are healed.
    pub async fn weather(
        &mut self,
        storm: &Storm,
        random: &mut StdRng,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let mut victims = self.all();
        victims.shuffle(random);
        victims.truncate(storm.victims);
        let ordeals = victims.into_iter().map(|Victim { name, mut target, faults }| {
            let mut kinds = faults.to_vec();
            match SLOW_TO_HEAL.contains(&name) {
                true => kinds.shuffle(random),
                false => {
                    kinds = faults
                        .choose_iter(random)
                        .into_iter()
                        .flatten()
                        .take(storm.faults_per_victim)
                        .copied()
                        .collect()
                }
            }
            let timed = |fault| {
                let [calm, brief] = [0..storm.calm_ms, 10..250]
                    .map(|range| Duration::from_millis(random.random_range(range)));
                (calm, fault, if random.random_bool(storm.long) { LONG_FAULT } else { brief })
            };
            let schedule: Vec<_> = kinds.into_iter().map(timed).collect();
            async move {
                let mut suffered = Vec::new();
                for (calm, fault, length) in schedule {
                    sleep(calm).await;
                    if target.suffer(fault, length).await? {
                        tracing::debug!(victim = name, ?fault, ?length, "healed");
                        suffered.push(format!("{name}: {fault:?}"));
                    }
                }
                anyhow::Ok(suffered)
            }
        });
        for kind in try_join_all(ordeals.collect::<Vec<_>>()).await?.concat() {
            *tally.entry(kind).or_default() += 1;
        }
        Ok(())
    }

    fn all(&mut self) -> Vec<Victim<'_>> {
        use Fault::*;
        let Cluster { instances, postgres, workers, redis, redlock, zookeeper, ensemble, .. } =
            &mut self.cluster;
        let mut all = Vec::new();
        let mut add = |name, faults, target| all.push(Victim { name, target, faults });
        let servers: [(_, &mut [Process], &'static [Fault]); 6] = [
            ("instance", instances, &[Crash, Freeze]),
            ("Citus worker", workers, &[Crash]),
            ("pooler", self.pooler.as_mut_slice(), &[Crash]),
            ("Redis", redis.as_mut_slice(), &[Crash, Freeze, Flush]),
            ("Redlock server", redlock, &[Crash, Freeze, Flush]),
            ("ZooKeeper", zookeeper.as_mut_slice(), &[Crash, Freeze, Freeze, RestartEmpty]),
        ];
        for (name, processes, faults) in servers {
            processes.iter_mut().for_each(|process| add(name, faults, Target::Server(process)));
        }
        match &mut self.replication {
            Some(it) => {
                add("Postgres", &[Crash, LoseStandby, FailOver], Target::Primary(postgres, it))
            }
            None => add("Postgres", &[Crash], Target::Server(postgres)),
        }
        if let Some(ensemble) = ensemble {
            add("ZooKeeper", &[Crash, Freeze, CutOffFollower], Target::Ensemble(ensemble));
        }
        for link in &self.postgres_links {
            add("link to Postgres", &[Cut, Silence, LoseCommitReply], Target::Link(link));
        }
        for link in &self.lock_server_links {
            add("link to a lock server", &[Cut, Silence], Target::Link(link));
        }
        all
    }
}

/// A server's URL and port, as the URL of a new proxy in front of it.
async fn through_proxy(
    server: Option<(String, u16)>,
    proxies: &mut Vec<Proxy>,
) -> anyhow::Result<Option<String>> {
    let Some((url, port)) = server else { return Ok(None) };
    Ok(Some(proxies.push_mut(Proxy::to(port).await?).in_front_of(&url)))
}
