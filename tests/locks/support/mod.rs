//! The servers that the tests share, and ways to wait.

mod program;
mod site;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use boxoffice::{
    lab::cluster::{Cluster, Plan},
    lock::{Guard, Lease, Locks},
    shop::Server,
};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

pub use program::{Program, clock_ahead, is_running};
pub use site::{Site, on, on_every_backend};

pub const BINARY: &str = env!("CARGO_BIN_EXE_boxoffice");
pub const NO_WAIT: Duration = Duration::ZERO;
/// Longer than anything should take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// Longer than [`PATIENCE`], so that expiry cannot pass for a release.
pub const LONG: Lease = Lease::Renewed(Duration::from_secs(60));
pub const BRIEF: Duration = Duration::from_secs(2);
/// A script that prints its process id, and runs until it reads a line.
pub const HOLD: &str = "echo $$; read line";

/// Tests that overlap share one set of servers, and the last to finish stops them. A test that
/// harms a server starts its own.
pub async fn servers() -> Arc<Cluster> {
    static SHARED: Mutex<Weak<Cluster>> = Mutex::const_new(Weak::new());
    let mut shared = SHARED.lock().await;
    if let Some(cluster) = shared.upgrade() {
        return cluster;
    }
    let servers = vec![Server::Redis, Server::Redlock, Server::ZooKeeper];
    let cluster = Arc::new(Cluster::start(Plan { servers, ..Plan::new(BINARY, 0) }).await.unwrap());
    *shared = Arc::downgrade(&cluster);
    cluster
}

pub async fn soon<T>(what: &str, work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| panic!("gave up waiting for: {what}"))
}

pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !condition().await {
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

pub async fn take(locks: &Locks, name: &str, lease: Lease) -> Guard {
    locks.try_lock(name, PATIENCE, lease).await.unwrap().expect("the lock should have come free")
}

pub async fn is_taken(locks: &Locks, name: &str) -> bool {
    match locks.try_lock(name, NO_WAIT, LONG).await.unwrap() {
        Some(guard) => guard.release().await.map(|_| false).unwrap(),
        None => true,
    }
}
