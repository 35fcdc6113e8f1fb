//! The faults, and the seeded schedule that deals them out. They only ever reach servers that
//! were started here.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::try_join_all;
use rand::{
    RngExt,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use tokio::time::{Instant, sleep, timeout};

use crate::{
    backends::Addresses,
    lab::{
        cluster::{Cluster, Plan, Process, Signal},
        proxy::{Network, Proxy},
    },
    lock::RedisLink,
};

/// How many faults of each kind took effect.
pub type Tally = BTreeMap<String, u64>;

const VICTIMS_PER_STORM: usize = 6;
const FAULTS_PER_VICTIM: usize = 3;
/// Longer than a lock's lease, and than Postgres waits for an idle transaction.
const LONG_FAULT: Duration = Duration::from_millis(3500);
/// A COMMIT, or a write that commits by itself, known by its order's status as a bound value.
const COMMITS: [&[u8]; 2] = [b"COMMIT", b"\x09confirmed"];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Crash,
    Freeze,
    Flush,
    RestartEmpty,
    Cut,
    Silence,
    LoseCommitReply,
}

enum Target<'a> {
    Server(&'a mut Process),
    Link(&'a Proxy),
}

struct Victim<'a> {
    name: &'static str,
    target: Target<'a>,
    faults: &'static [Fault],
}

pub struct Victims {
    pub cluster: Cluster,
    /// Each instance has its own way to Postgres, so that one can be cut off while others sell.
    postgres_links: Vec<Proxy>,
    lock_server_links: Vec<Proxy>,
}

impl Victims {
    pub async fn start(plan: Plan) -> anyhow::Result<Self> {
        let instances = plan.instances;
        let cluster = Cluster::start(Plan { instances: 0, ..plan }).await?;
        let mut victims =
            Self { cluster, postgres_links: Vec::new(), lock_server_links: Vec::new() };
        let Self { cluster, postgres_links, lock_server_links } = &mut victims;
        for number in 1..=instances {
            let addresses = Addresses {
                database_url: through_proxy(Some(&cluster.postgres), postgres_links).await?,
                redis_url: through_proxy(cluster.redis.as_ref(), lock_server_links).await?,
                zookeeper_url: through_proxy(cluster.zookeeper.as_ref(), lock_server_links).await?,
                ..cluster.addresses()
            };
            cluster.instances.push(
                Process::instance(&cluster.plan, &format!("instance-{number}"), &addresses).await?,
            );
        }
        Ok(victims)
    }

    /// Harms several victims at once, each a few times, and returns when all are healed.
    pub async fn storm(&mut self, random: &mut StdRng, tally: &mut Tally) -> anyhow::Result<()> {
        let mut victims = self.all();
        victims.shuffle(random);
        victims.truncate(VICTIMS_PER_STORM);
        let ordeals = victims.into_iter().map(|mut victim| {
            let mut draw = || {
                let (calm, brief) = (random.random_range(0..400), random.random_range(10..250));
                let length = if random.random_ratio(1, 40) {
                    LONG_FAULT
                } else {
                    Duration::from_millis(brief)
                };
                victim
                    .faults
                    .choose(random)
                    .map(|fault| (Duration::from_millis(calm), *fault, length))
            };
            let schedule: Vec<_> = (0..FAULTS_PER_VICTIM).filter_map(|_| draw()).collect();
            async move {
                let mut suffered = Vec::new();
                for (calm, fault, length) in schedule {
                    sleep(calm).await;
                    let struck = Instant::now();
let took_effect = victim.suffer(fault, length).await?;
tracing::debug!(victim = victim.name, ?fault, lasted = ?struck.elapsed(), "healed");
if took_effect {
                        suffered.push(format!("{}: {fault:?}", victim.name));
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
        let Cluster { instances, postgres, redis, redlock, zookeeper, .. } = &mut self.cluster;
        let servers: [(_, &mut [Process], &'static [Fault]); 5] = [
            ("instance", instances, &[Crash, Freeze]),
            ("Postgres", std::slice::from_mut(postgres), &[Crash]),
            ("Redis", redis.as_mut_slice(), &[Crash, Freeze, Flush]),
            ("Redlock server", redlock, &[Crash, Freeze, Flush]),
            ("ZooKeeper", zookeeper.as_mut_slice(), &[Crash, Freeze, Freeze, RestartEmpty]),
        ];
        let links: [(_, _, &'static [Fault]); 2] = [
            ("link to Postgres", &self.postgres_links, &[Cut, Silence, LoseCommitReply]),
            ("link to a lock server", &self.lock_server_links, &[Cut, Silence]),
        ];
        let servers = servers.into_iter().flat_map(|(name, processes, faults)| {
            processes.iter_mut().map(move |process| Victim {
                name,
                target: Target::Server(process),
                faults,
            })
        });
        let links = links.into_iter().flat_map(|(name, proxies, faults)| {
            proxies.iter().map(move |proxy| Victim { name, target: Target::Link(proxy), faults })
        });
        servers.chain(links).collect()
    }
}

async fn through_proxy(
    server: Option<&Process>,
    proxies: &mut Vec<Proxy>,
) -> anyhow::Result<Option<String>> {
    let Some(server) = server else { return Ok(None) };
    let proxy = Proxy::to(server.port()).await?;
    let url = proxy.in_front_of(&server.url);
    proxies.push(proxy);
    Ok(Some(url))
}

impl Victim<'_> {
    /// Returns once healed. False if the fault found nothing to hit.
    async fn suffer(&mut self, fault: Fault, length: Duration) -> anyhow::Result<bool> {
        match (&mut self.target, fault) {
            (Target::Server(server), Fault::Freeze) => {
                server.signal(Signal::SIGSTOP);
                sleep(length).await;
                server.signal(Signal::SIGCONT);
            }
            (Target::Server(redis), Fault::Flush) => {
                RedisLink::new(&redis.url)?.command(&redis::cmd("FLUSHALL")).await?
            }
            (Target::Server(server), _) => {
                server.crash();
                if let Fault::RestartEmpty = fault {
                    server.erase_data()?;
                }
                sleep(length).await;
                keep_restarting(server).await?;
            }
            (Target::Link(proxy), Fault::LoseCommitReply) => {
                let mut lost = proxy.replies_lost();
                proxy.lose_next_reply_to(&COMMITS);
                let struck = timeout(Duration::from_millis(500), lost.changed()).await.is_ok();
                proxy.lose_next_reply_to(&[]);
                return Ok(struck);
            }
            (Target::Link(proxy), _) => {
                proxy.set(if let Fault::Cut = fault { Network::Cut } else { Network::Silent });
                sleep(length).await;
                proxy.set(Network::Working);
            }
        }
        Ok(true)
    }
}

/// An instance does not start while its Postgres is down too, so do as a supervisor would.
async fn keep_restarting(server: &mut Process) -> anyhow::Result<()> {
    let give_up = Instant::now() + Duration::from_secs(60);
    loop {
        match server.restart().await {
            Err(error) if Instant::now() < give_up => {
                tracing::debug!("{error:#}");
                sleep(Duration::from_millis(100)).await;
            }
            started => return started,
        }
    }
}
