//! Reaching into Postgres behind the service's back.

use boxoffice::{
    domain::{Books, Command, Expectation, Fault, Write, apply},
    lab::cluster::{Cluster, Process},
    store::{
        Patience, Pool,
        commit::{Commit, Manner},
    },
};
use chrono::{DateTime, Utc};
use tokio_postgres::Client;
use uuid::Uuid;

use super::{Show, eventually};

pub async fn connect(cluster: &Cluster) -> Client {
    connect_to(&cluster.postgres).await
}

pub async fn connect_to(server: &Process) -> Client {
    boxoffice::store::connect(&format!("{}&application_name=test", server.url)).await.unwrap()
}

/// The server that has the event's rows.
pub async fn home_of<'a>(cluster: &'a Cluster, show: &Show) -> &'a Process {
    if cluster.workers.is_empty() {
        return &cluster.postgres;
    }
    let ask = "SELECT nodeport FROM pg_dist_node WHERE groupid = boxoffice_worker_of($1)";
    let port: i32 = connect(cluster).await.query_one(ask, &[&show.id]).await.unwrap().get(0);
    cluster.workers.iter().find(|worker| i32::from(worker.port()) == port).unwrap()
}

pub async fn execute(db: &mut Client, sql: &str) {
    db.batch_execute(sql).await.unwrap();
}

/// Moves a hold's expiry to now, which saves waiting for it.
pub async fn make_overdue(db: &mut Client, event: Uuid, order: Uuid) {
    let hold = format!("event_id = '{event}' AND id = '{order}' AND expires_at IS NOT NULL");
    execute(db, &format!("UPDATE orders SET expires_at = now() WHERE {hold}")).await;
}

pub async fn clock(db: &Client) -> DateTime<Utc> {
    db.query_one("SELECT clock_timestamp()", &[]).await.unwrap().get(0)
}

/// The engine's own steps with the guard off: no lock on the books, and no check at the commit.
pub async fn commit_unchecked(
    cluster: &Cluster,
    mut books: Books,
    command: Command,
) -> Result<(), Fault> {
    let Some(Write::Order(change)) = apply(&mut books, [&command]).writes.pop() else { panic!() };
    let (changes, mut commit) = ([change], Commit::under_lock(books.now));
    commit.add(books.event.id, &Expectation::default(), &changes);
    let pool = Pool::new(&cluster.postgres.url, 1, Patience::Brief).unwrap();
    let lab = cluster.plan.flags.iter().any(|flag| flag == "--lab");
    let manner = Manner { wait: std::time::Duration::from_secs(2), patient: true, lab, seller: 0 };
    commit.send(&mut pool.get().await.unwrap(), manner).await.map(drop)
}

/// An event's row, locked from outside. Every write to the event queues behind it.
pub struct HeldRow(Client);

impl HeldRow {
    pub async fn lock(cluster: &Cluster, show: &Show) -> Self {
        let mut db = connect_to(home_of(cluster, show).await).await;
        execute(&mut db, &format!("BEGIN; SELECT FROM events WHERE id = '{}' FOR UPDATE", show.id))
            .await;
        Self(db)
    }

    /// How many statements wait for the row, or for those who do.
    pub async fn blocking(&self) -> i64 {
        let count = "
            WITH RECURSIVE queue(pid) AS (
                SELECT pg_backend_pid()
                UNION SELECT waiter.pid FROM pg_locks waiter, queue
                      WHERE NOT granted AND queue.pid = ANY(pg_blocking_pids(waiter.pid))
            ) SELECT count(*) - 1 FROM queue";
        self.0.query_one(count, &[]).await.unwrap().get(0)
    }

    pub async fn until_blocking(&mut self, statements: i64) {
        let are_waiting = async || self.blocking().await >= statements;
        eventually(&format!("{statements} statements wait for the row"), are_waiting).await;
    }

    pub async fn release(mut self) {
        execute(&mut self.0, "ROLLBACK").await;
    }

    /// Makes a race certain: no request of `work` can write until this many have got that far.
    pub async fn release_into<T>(mut self, statements: i64, work: impl Future<Output = T>) -> T {
        let release = async {
            self.until_blocking(statements).await;
            self.release().await;
        };
        tokio::join!(work, release).0
    }
}
