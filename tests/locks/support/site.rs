//! One backend and a lock name that no other test uses.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use boxoffice::{
    lab::{
        cluster::{Cluster, Process},
        proxy::{Network, Proxy},
    },
    lock::{Guard, Lease, Locks},
    shop::{Addresses, LockKind, Server},
};
use clap::ValueEnum;
use futures_util::{FutureExt, future::join_all};
use uuid::Uuid;

use super::{BINARY, Program, is_taken, servers, take, until};

const EVERY_BACKEND: [LockKind; 5] = [
    LockKind::Postgres,
    LockKind::Redis,
    LockKind::RedisSetnx,
    LockKind::Redlock,
    LockKind::Zookeeper,
];

/// Longer than any test waits, so that a session's expiry cannot pass for a release.
const LONG_SESSION: Duration = Duration::from_secs(60);

pub async fn on_every_backend(rule: impl AsyncFn(Site)) {
    on(&EVERY_BACKEND, rule).await;
}

/// Checks a rule on these backends at once, and names those that break it.
pub async fn on(kinds: &[LockKind], rule: impl AsyncFn(Site)) {
    let checks = kinds.iter().map(async |&kind| {
        let site = Site::new(kind).await;
        AssertUnwindSafe(rule(site)).catch_unwind().await.err().map(|_| kind)
    });
    let broken: Vec<LockKind> = join_all(checks).await.into_iter().flatten().collect();
    assert!(broken.is_empty(), "broken on {broken:?}");
}

pub struct Site {
    pub kind: LockKind,
    pub name: String,
    /// A client that meets no faults.
    pub locks: Locks,
    pub cluster: Arc<Cluster>,
}

impl Site {
    pub async fn new(kind: LockKind) -> Self {
        let cluster = servers().await;
        let locks = cluster.addresses().locks(kind, LONG_SESSION).await.unwrap();
        Self { kind, name: format!("test:{}", Uuid::new_v4()), locks, cluster }
    }

    pub fn backend_flag(&self) -> String {
        self.kind.to_possible_value().unwrap().get_name().into()
    }

    pub fn address(&self) -> String {
        self.cluster.addresses().require(self.kind.server()).unwrap().into()
    }

    /// A client with connections of its own.
    pub async fn client(&self) -> Locks {
        self.cluster.addresses().locks(self.kind, LONG_SESSION).await.unwrap()
    }

    pub async fn take(&self, lease: Lease) -> Guard {
        take(&self.locks, &self.name, lease).await
    }

    pub async fn is_taken(&self) -> bool {
        is_taken(&self.locks, &self.name).await
    }

    pub async fn holder(&self) -> Option<String> {
        self.locks.backend().holder(&self.name).await.unwrap()
    }

    pub async fn until_free(&self) {
        until("a free lock", async || self.holder().await.is_none()).await;
    }

    pub async fn wire(&self) -> Wire {
        self.wire_with_session(LONG_SESSION).await
    }

    /// A client behind proxies. It is connected already, and the servers know its scripts.
    pub async fn wire_with_session(&self, session: Duration) -> Wire {
        let servers: Vec<&Process> = match self.kind.server() {
            Server::Postgres => vec![&self.cluster.postgres],
            Server::Redis => self.cluster.redis.iter().collect(),
            Server::Redlock => self.cluster.redlock.iter().collect(),
            Server::ZooKeeper => self.cluster.zookeeper.iter().collect(),
        };
        let (mut proxies, mut urls) = (Vec::new(), Vec::new());
        for server in servers {
            let proxy = Proxy::to(server.port()).await.unwrap();
            urls.push(proxy.in_front_of(&server.url));
            proxies.push(proxy);
        }
        let address = urls.join(",");
        let every = || Some(address.clone());
        let addresses = Addresses {
            database_url: every(),
            redis_url: every(),
            redlock_urls: every(),
            zookeeper_url: every(),
        };
        let locks = addresses.locks(self.kind, session).await.unwrap();
        assert!(!is_taken(&locks, &self.name).await);
        Wire { locks, proxies, address }
    }

    /// `boxoffice lock FLAGS NAME -- sh -c SCRIPT`
    pub fn run(&self, flags: &[&str], script: &str) -> Program {
        self.run_as(&[BINARY], &self.address(), flags, &["sh", "-c", script])
    }

    pub fn run_as(
        &self,
        binary: &[&str],
        address: &str,
        flags: &[&str],
        command: &[&str],
    ) -> Program {
        let backend = self.backend_flag();
        let words = [binary, &["lock", "--backend", &backend], flags, &[&self.name, "--"], command];
        Program::start(&words.concat(), &[(self.kind.server().variable(), address)])
    }
}

pub struct Wire {
    pub locks: Locks,
    pub proxies: Vec<Proxy>,
    pub address: String,
}

impl Wire {
    pub fn set(&self, network: Network) {
        self.proxies.iter().for_each(|proxy| proxy.set(network));
    }

    /// From the next request that names the lock. A ping before it is still answered.
    pub fn hold_replies(&self) {
        self.proxies.iter().for_each(|proxy| proxy.hold_replies_from(&[b"test:"]));
    }

    pub fn deliver_replies(&self) {
        for proxy in &self.proxies {
            proxy.hold_replies_from(&[]);
            proxy.hold_replies(false);
        }
    }
}
