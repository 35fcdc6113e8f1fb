//! Reaching into Postgres behind the service's back.

use boxoffice::lab::cluster::Cluster;
use tokio_postgres::Client;
use uuid::Uuid;

use super::{Show, eventually};

pub async fn connect(cluster: &Cluster) -> Client {
    let url = format!("{}&application_name=test", cluster.postgres.url);
    boxoffice::store::connect(&url).await.unwrap()
}

pub async fn execute(db: &mut Client, sql: &str) {
    db.batch_execute(sql).await.unwrap();
}

/// Moves a hold's expiry to now, which saves waiting for it.
pub async fn make_overdue(db: &mut Client, event: Uuid, order: Uuid) {
    let hold = format!("event_id = '{event}' AND id = '{order}' AND expires_at IS NOT NULL");
    execute(db, &format!("UPDATE orders SET expires_at = now() WHERE {hold}")).await;
}

/// An event's row, locked from outside. Every write to the event queues behind it.
pub struct HeldRow(Client);

impl HeldRow {
    pub async fn lock(cluster: &Cluster, show: &Show) -> Self {
        let mut db = connect(cluster).await;
        execute(&mut db, &format!("BEGIN; SELECT FROM events WHERE id = '{}' FOR UPDATE", show.id))
            .await;
        Self(db)
    }

    /// Returns once this many statements wait for the row, or for those who do.
    pub async fn until_blocking(&mut self, statements: i64) {
        let count = "
            WITH RECURSIVE queue(pid) AS (
                SELECT pg_backend_pid()
                UNION SELECT waiter.pid FROM pg_locks waiter, queue
                      WHERE NOT granted AND queue.pid = ANY(pg_blocking_pids(waiter.pid))
            ) SELECT count(*) - 1 FROM queue";
        eventually(&format!("{statements} statements wait for the row"), async || {
            self.0.query_one(count, &[]).await.unwrap().get::<_, i64>(0) >= statements
        })
        .await;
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
