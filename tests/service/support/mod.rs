//! What the tests share: clusters, a client for one event, and ways to hold a sale still.

mod database;
mod requests;
mod serve;
mod show;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use boxoffice::{
    http::Tokens,
    lab::{
        api::Api,
        cluster::{Cluster, Plan},
        load::{FlashSale, Profile, Row},
    },
    lock::{Guard, Lease},
    shop::LockKind,
    strategy::{self, Strategy},
};
use hyper::Method;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

#[allow(unused_imports, reason = "the Citus tests use the rest")]
pub use database::{
    HeldRow, clock, commit_unchecked, connect, connect_to, execute, home_of, make_overdue,
};
pub use requests::{any, named_seats, seats_of};
pub use serve::Serve;
pub use show::{Answered, Show, tally};

/// Another build can be put in its place, to see a test fail on an older release.
pub const BINARY: &str = match option_env!("BOXOFFICE_TEST_BINARY") {
    Some(other) => other,
    None => env!("CARGO_BIN_EXE_boxoffice"),
};
/// `make test-citus` builds these tests again under that name.
pub const ON_CITUS: bool = matches!(env!("CARGO_CRATE_NAME").as_bytes(), b"citus");
const PATIENCE: Duration = Duration::from_secs(40);

pub fn offered() -> Vec<&'static Strategy> {
    if ON_CITUS { vec![strategy::DEFAULT] } else { strategy::ALL.to_vec() }
}

pub fn safe() -> Vec<&'static Strategy> {
    offered().into_iter().filter(|strategy| strategy.is_safe()).collect()
}

pub fn named(name: &str) -> &'static Strategy {
    strategy::find(name).unwrap()
}

pub fn plan(instances: usize, flags: &[&str]) -> Plan {
    let flags = flags.iter().map(|flag| flag.to_string()).collect();
    Plan { flags, citus: ON_CITUS, ..Plan::new(BINARY, instances) }
}

pub fn tokens(admin: &str, sales: &str) -> Tokens {
    Tokens { admin_token: Some(admin.into()), sales_token: Some(sales.into()) }
}

pub async fn start(plan: Plan) -> Cluster {
    Cluster::start(plan).await.unwrap()
}

/// Three lab instances with every server, for tests that break none of them. Tests that overlap
/// share it, and the last to finish stops it.
pub async fn shared() -> Arc<Cluster> {
    static RUNNING: Mutex<Weak<Cluster>> = Mutex::const_new(Weak::new());
    let mut running = RUNNING.lock().await;
    if let Some(cluster) = running.upgrade() {
        return cluster;
    }
    let cluster = Arc::new(start(plan(3, &["--lab"]).serving(&offered())).await);
    *running = Arc::downgrade(&cluster);
    cluster
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(10)).await;
    }
}

pub async fn flash_sale(apis: &[Api], strategy: &'static Strategy, profile: &Profile) -> Row {
    FlashSale::prepare(apis, strategy, profile).await.unwrap().run().await.unwrap()
}

/// Takes the event's distributed lock, as another program would.
pub async fn hold_lock(cluster: &Cluster, kind: LockKind, show: &Show) -> Guard {
    let locks = cluster.addresses().locks(kind, PATIENCE).await.unwrap();
    let name = format!("boxoffice:event:{}", show.id);
    locks.try_lock(&name, PATIENCE, Lease::default()).await.unwrap().unwrap()
}

/// The value of one series, which is 0 until it is first counted.
pub async fn metric(api: &Api, series: &str) -> f64 {
    let reply = api.call(Method::GET, "/metrics", None).await.unwrap();
    assert_eq!(reply.outcome(), "ok");
    let prefix = format!("boxoffice_{series} ");
    reply.text().lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap_or(0.0)
}

pub async fn until_waiting(api: &Api, requests: usize) {
    let are_waiting = async || metric(api, "waiting_requests").await == requests as f64;
    eventually(&format!("{requests} requests wait"), are_waiting).await;
}
