//! Reaching into Postgres behind the service's back.

use boxoffice::lab::cluster::Cluster;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use uuid::Uuid;

use super::{Show, eventually};

pub async fn connect(cluster: &Cluster) -> PgConnection {
    PgConnection::connect(&cluster.postgres.url).await.unwrap()
}

pub async fn execute(db: &mut PgConnection, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.unwrap();
}

/// Moves a hold's expiry to now, which saves waiting for it.
pub async fn make_overdue(db: &mut PgConnection, event: Uuid, order: Uuid) {
    let hold = format!("event_id = '{event}' AND id = '{order}' AND expires_at IS NOT NULL");
    execute(db, &format!("UPDATE orders SET expires_at = now() WHERE {hold}")).await;
}

/// An event's row, locked from outside. Every write to the event queues behind it.
pub struct HeldRow(PgConnection);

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
            sqlx::query_scalar::<_, i64>(count).fetch_one(&mut self.0).await.unwrap() >= statements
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
