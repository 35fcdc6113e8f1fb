//! A strategy's connection to Postgres: the statements of a sale, each followed by a pause point.

use tokio::time::Instant;
use uuid::Uuid;

use super::Sale;
use crate::{
    domain::{Books, Decision, Request},
    fault::Fault,
    pause::{Point, Step, Stepper, pause},
    store::{
        Db, events,
        sale::{self, Statement, write_where},
    },
};

/// A write with no condition. Whatever guards it has to come from the strategy.
pub const ALWAYS: Statement = write_where!("true");

pub struct Session<'a> {
    pub db: Db,
    stepper: Option<&'a Stepper>,
    /// Whether the open transaction has written anything worth a commit.
    pub has_written: bool,
}

impl<'a> Session<'a> {
    pub(super) fn new(db: Db) -> Self {
        Self { db, stepper: None, has_written: false }
    }

    pub(super) async fn stepped(mut db: Db, stepper: &'a Stepper) -> Result<Self, Fault> {
        *stepper.postgres_pid.lock() =
            Some(db.read("SELECT pg_backend_pid()", &[]).await?[0].try_get(0)?);
        Ok(Self { db, stepper: Some(stepper), has_written: false })
    }

    pub async fn begin(&mut self, statement: &'static str) -> Result<(), Fault> {
        self.has_written = false;
        self.db.begin(statement).await
    }

    /// Runs a statement that takes a lock until the transaction ends. `$1` is the event's id, and
    /// `$2` the quantity. Returns whether it found a row.
    pub async fn lock(&mut self, sale: &Sale, sql: &'static str) -> Result<bool, Fault> {
        let started = Instant::now();
        let found =
            !self.db.read(sql, &[&sale.event_id(), &sale.request.quantity]).await?.is_empty();
        sale.record_lock_wait(started);
        pause(self.stepper, || match found {
            true => Step::new(Point::Locked, sql, "I hold the lock"),
            false => Step::new(Point::Rejected, sql, "no row met the condition"),
        })
        .await;
        Ok(found)
    }

    /// Reads the stock and this buyer's earlier orders. Do it after taking a lock, never in the
    /// same statement: one that has waited for a lock still sees other rows as they were before.
    pub async fn read(&mut self, sale: &Sale) -> Result<Books, Fault> {
        self.read_one(sale, &sale::READ).await
    }

    /// Like [`Session::read`], and takes the next fencing token as `stock.fence`.
    pub async fn claim_and_read(&mut self, sale: &Sale) -> Result<Books, Fault> {
        self.read_one(sale, &sale::CLAIM_AND_READ).await
    }

    async fn read_one(&mut self, sale: &Sale, sql: &Statement) -> Result<Books, Fault> {
        let books = self
            .read_with(sql, &[&[&sale.request]])
            .await?
            .pop()
            .flatten()
            .ok_or(Fault::NoSuchEvent)?;
        match books.stock.strategy_for(&sale.request) == sale.strategy {
            true => Ok(books),
            false => Err(Fault::OtherStrategy(books.stock.strategy)),
        }
    }

    pub(super) async fn read_all(
        &mut self,
        groups: &[&[&Request]],
    ) -> Result<Vec<Option<Books>>, Fault> {
        self.read_with(&sale::READ, groups).await
    }

    async fn read_with(
        &mut self,
        sql: &Statement,
        groups: &[&[&Request]],
    ) -> Result<Vec<Option<Books>>, Fault> {
        let found = sale::read(&mut self.db, sql, groups).await?;
        if let [Some(Books { stock, .. })] = found.as_slice() {
            pause(self.stepper, || {
                let belief =
                    format!("I see {} left, at version {}", stock.remaining, stock.version);
                let (statement, belief) = match sql.for_one == sale::CLAIM_AND_READ.for_one {
                    true => (
                        "UPDATE events SET fence = fence + 1; SELECT remaining, version, fence",
                        format!("{belief}; my token is {}", stock.fence),
                    ),
                    false => ("SELECT remaining, version FROM events", belief),
                };
                Step::new(Point::Read, statement, belief).with_sql(sql.for_one)
            })
            .await;
        }
        Ok(found)
    }

    /// Writes the new count and the order. False if the event's row did not meet the condition.
    /// Outside a transaction this is also the commit. A refusal or a replay writes nothing.
    pub async fn write(
        &mut self,
        statement: &Statement,
        decision: &Decision,
    ) -> Result<bool, Fault> {
        Ok(!decision.sells() || !self.write_all(statement, &[decision]).await?.is_empty())
    }

    /// Returns the events that were written.
    pub(super) async fn write_all(
        &mut self,
        statement: &Statement,
        decisions: &[&Decision],
    ) -> Result<Vec<Uuid>, Fault> {
        let Some(first) = decisions.first() else {
            return Ok(Vec::new());
        };
        let written = sale::write(&mut self.db, statement, decisions).await?;
        self.has_written |= !written.is_empty();
        let (point, belief) = match (written.is_empty(), self.db.in_transaction()) {
            (true, _) if statement.condition.contains("fence") => (
                Point::Rejected,
                "my token or my version is not the latest, so nothing was written",
            ),
            (true, _) => {
                (Point::Rejected, "the row has changed or is locked, so nothing was written")
            }
            (false, true) => (Point::Written, "my order is written, and nobody can see it yet"),
            (false, false) => (Point::Committed, "my order is committed"),
        };
        pause(self.stepper, || {
            Step::new(point, in_short(statement, first), belief).with_sql(statement.for_one)
        })
        .await;
        Ok(written)
    }

    /// With nothing written this rolls back, which frees the locks without waiting for the disk.
    pub async fn commit(&mut self) -> Result<(), Fault> {
        let (point, statement, belief) = if std::mem::take(&mut self.has_written) {
            self.db.commit().await?;
            (Point::Committed, "COMMIT", "my order is committed, and my locks in Postgres are free")
        } else {
            self.db.rollback().await?;
            (Point::Released, "ROLLBACK", "I changed nothing, and my locks in Postgres are free")
        };
        pause(self.stepper, || Step::new(point, statement, belief)).await;
        Ok(())
    }

    /// The latest fencing token that anyone has claimed.
    pub async fn current_fence(&mut self, sale: &Sale) -> Result<i64, Fault> {
        Ok(events::get(&mut self.db, sale.event_id()).await?.fence)
    }
}

fn in_short(statement: &Statement, decision: &Decision) -> String {
    let condition = (statement.condition.split_whitespace().collect::<Vec<_>>().join(" "))
        .replace("seen.version", &decision.seen.version.to_string())
        .replace("seen.fence", &decision.seen.fence.to_string())
        .replace("events.", "");
    let condition = if condition == "true" { String::new() } else { format!(" WHERE {condition}") };
    format!("UPDATE events SET remaining = {}{condition}; INSERT INTO orders", decision.remaining)
}

impl Drop for Session<'_> {
    /// The connection goes on to serve someone else.
    fn drop(&mut self) {
        if let Some(stepper) = self.stepper {
            *stepper.postgres_pid.lock() = None;
        }
    }
}
