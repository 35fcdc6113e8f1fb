//! A strategy's connection to Postgres. It sends the strategy's statements as they are written. For a
//! stepped buyer it also notes each one with its values, and pauses after it.

use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

use super::stepper::{Point, Stepper};
use crate::{
    domain::{Event, Fault, Kind, Order, Request, Status, new_order},
    lock::Sent,
    store::{Db, Param, Params, Row, spelled},
};

pub struct Connection<'a> {
    db: Db,
    request: &'a Request,
    /// As this instance last knew it. The order is stored only if the settings are still these.
    event: &'a Event,
    lab: bool,
    lock_wait: Histogram,
    stepper: Option<&'a Stepper>,
}

impl<'a> Connection<'a> {
    pub(super) async fn new(
        mut db: Db,
        (request, event): (&'a Request, &'a Event),
        lab: bool,
        lock_wait: Histogram,
        stepper: Option<&'a Stepper>,
    ) -> Result<Self, Fault> {
        if let Some(stepper) = stepper {
            let pid = db.read("SELECT pg_backend_pid()", &[]).await?[0].try_get(0)?;
            *stepper.postgres_pid.lock() = Some(pid);
        }
        Ok(Self { db, request, event, lab, lock_wait, stepper })
    }

    pub async fn begin(&mut self, statement: &str) -> Result<(), Fault> {
        self.note(statement, statement, &[]);
        self.db.begin(statement).await
    }

    /// Runs a statement that returns the event's row, and gives its columns.
    pub async fn read<const N: usize>(
        &mut self,
        sql: &str,
        params: Params<'_>,
    ) -> Result<[i64; N], Fault> {
        let locks = sql.ends_with("FOR UPDATE");
        let row = self.send(sql, params, locks).await?.pop().ok_or(Fault::NoSuchEvent)?;
        let mut values = [0; N];
        for (column, value) in values.iter_mut().enumerate() {
            *value = row.try_get(column)?;
        }
        if let Some(stepper) = self.stepper {
            let seen =
                row.columns().iter().zip(values).map(|(column, value)| match column.name() {
                    "remaining" => format!("{value} left"),
                    "fence" => format!("take token {value}"),
                    name => format!("{name} {value}"),
                });
            let start = if locks { "I hold the row's lock, and see" } else { "I see" };
            stepper
                .pause(Point::Read, format!("{start} {}", seen.collect::<Vec<_>>().join(" and ")))
                .await;
        }
        Ok(values)
    }

    /// Runs a statement that takes a lock until the transaction ends.
    pub async fn lock(&mut self, sql: &str, params: Params<'_>) -> Result<(), Fault> {
        self.send(sql, params, true).await?;
        self.pause(Point::Locked, "I hold the lock").await;
        Ok(())
    }

    /// Runs the UPDATE that takes the tickets. If it finds the event's row, the same statement stores
    /// the order: see `migrations/0007_place_order.sql`. Outside a transaction it is the commit too.
    pub async fn sell(
        &mut self,
        update: &str,
        params: Params<'_>,
    ) -> Result<Option<Box<Order>>, Fault> {
        let Request { order_id, buyer, idempotency_key, goods, kind, .. } = self.request;
        let status = if *kind == Kind::Purchase { Status::Confirmed } else { Status::Held }.name();
        let owns_at_most = self.event.max_per_buyer.map(|limit| limit - goods.quantity);
        // The bookkeeping advances the counters that the strategy does not look after itself.
        let [version, fence] = ["version", "fence"].map(|name| i32::from(!update.contains(name)));
        let order: [&dyn Param; _] = [
            order_id,
            buyer,
            idempotency_key,
            &goods.quantity,
            &status,
            &self.event.terms,
            &owns_at_most,
            &version,
            &fence,
            &self.lab,
        ];
        let numbers = (1..=order.len()).map(|number| format!(", ${}", params.len() + number));
        let sql = format!(
            "WITH taken AS (\n    {update}\n    RETURNING id\n)\n\
             SELECT boxoffice_place_order(id{}) FROM taken",
            numbers.collect::<String>()
        );
        let params = [params, &order].concat();

        self.note(update, &sql, &params);
        let sent = self.db.call(&sql, &params).await;
        let Some(row) = self.checked(sent).await?.pop() else {
            self.pause(Point::Rejected, "no row met the condition, so nothing was written").await;
            return Ok(None);
        };
        if self.db.in_transaction() {
            self.set_holding(true);
            self.pause(Point::Written, "my order is written, and nobody can see it yet").await;
        } else {
            self.pause(Point::Committed, "my order is committed").await;
        }
        Ok(Some(new_order(self.request, self.event, row.try_get(0)?).into()))
    }

    /// Runs any other write, for the lab's scenarios. Gives the number of rows that it returned.
    pub async fn write(&mut self, sql: &str, params: Params<'_>) -> Result<usize, Fault> {
        self.note(sql, sql, params);
        let sent = self.db.write(sql, params).await;
        Ok(self.checked(sent).await?.len())
    }

    pub async fn commit(&mut self) -> Result<(), Fault> {
        self.note("COMMIT", "COMMIT", &[]);
        let sent = self.db.commit().await;
        self.checked(sent).await?;
        self.set_holding(false);
        self.pause(Point::Committed, "my order is committed, and my locks in Postgres are free")
            .await;
        Ok(())
    }

    pub async fn rollback(&mut self) -> Result<(), Fault> {
        self.note("ROLLBACK", "ROLLBACK", &[]);
        self.db.rollback().await?;
        self.set_holding(false);
        self.pause(Point::Released, "I changed nothing, and hold no lock in Postgres").await;
        Ok(())
    }

    async fn send(
        &mut self,
        sql: &str,
        params: Params<'_>,
        locks: bool,
    ) -> Result<Vec<Row>, Fault> {
        self.note(sql, sql, params);
        let started = Instant::now();
        let sent = self.db.read_often(sql, params).await;
        let rows = self.checked(sent).await?;
        if locks {
            self.lock_wait.observe(started.elapsed().as_secs_f64());
            self.set_holding(true);
        }
        Ok(rows)
    }

    /// After a failure, ends the transaction, so that the strategy can start again at once.
    async fn checked<T>(&mut self, sent: Result<T, Fault>) -> Result<T, Fault> {
        let Err(fault) = &sent else { return sent };
        if self.db.in_transaction() {
            self.note("ROLLBACK", "ROLLBACK", &[]);
            self.db.rollback().await.ok();
        }
        self.set_holding(false);
        if let Some(stepper) = self.stepper {
            let belief = match fault {
                Fault::Conflict(why) | Fault::Unexpected(why) => {
                    format!("Postgres undid it: {why}")
                }
                _ => format!("it failed: {fault}"),
            };
            stepper.pause(Point::Rejected, belief).await;
        }
        sent
    }

    fn note(&self, gist: &str, sql: &str, params: Params<'_>) {
        if let Some(stepper) = self.stepper {
            let line = spelled(gist, params).split_whitespace().collect::<Vec<_>>().join(" ");
            stepper.transcript.push(Sent::new(&line, spelled(sql, params)));
        }
    }

    fn set_holding(&self, holds: bool) {
        if let Some(stepper) = self.stepper {
            stepper.holds_in_postgres.store(holds, Relaxed);
        }
    }

    async fn pause(&mut self, point: Point, belief: &str) {
        if let Some(stepper) = self.stepper {
            stepper.pause(point, belief).await;
        }
    }
}

impl Drop for Connection<'_> {
    /// The connection goes on to serve someone else.
    fn drop(&mut self) {
        if let Some(stepper) = self.stepper {
            *stepper.postgres_pid.lock() = None;
        }
    }
}
