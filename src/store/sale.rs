//! The two statements of a sale: read the books, and write the decision.
//!
//! Each is written once and comes in two forms. For a batch, each parameter is a column of values
//! to `unnest`. For a single request it is the value itself, which Postgres starts on much sooner.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{Db, Param, Row, orders};
use crate::{
    domain::{Books, Decision, Order, Request, Status, Stock, buyers_ids},
    fault::Fault,
};

pub struct Statement {
    pub for_one: &'static str,
    pub for_many: &'static str,
    /// For a write: what an event's row must meet.
    pub condition: &'static str,
}

/// Reads each event's row and its buyers' earlier orders, in one snapshot.
///
/// It needs the order with the same key and, under a limit, the buyer's others that have tickets.
/// `OFFSET 0` keeps the planner to one index probe per request, whatever its statistics say.
#[rustfmt::skip]
macro_rules! read {
    ($before:literal, $fence:literal) => {
        Statement {
            for_one: read!($before, $fence, "", ""),
            for_many: read!($before, $fence, "unnest", "[first:last]"),
            condition: "",
        }
    };
    ($before:literal, $fence:literal, $each:literal, $part:literal) => {
        concat!($before,
            "SELECT e.id AS stock_of, e.remaining, e.version, ", $fence, ", e.max_per_buyer, e.hold_seconds,
                    e.strategy, clock_timestamp(), earlier.*
             FROM (SELECT ", $each, "($1), ", $each, "($2), ", $each, "($3)) part(id, first, last)
             JOIN events e USING (id)
             LEFT JOIN LATERAL (
                 SELECT found.*
                 FROM (SELECT ", $each, "($4", $part, "), ", $each, "($5", $part, "),
                              ", $each, "($6", $part, ")) asked(id, low, high),
                 LATERAL (
                     SELECT event_id, id, created_at, expires_at, quantity, status::text, buyer,
                            idempotency_key
                     FROM orders
                     WHERE event_id = e.id
                       AND id >= CASE WHEN e.max_per_buyer IS NULL THEN asked.id ELSE asked.low END
                       AND id <= CASE WHEN e.max_per_buyer IS NULL THEN asked.id ELSE asked.high END
                       AND (id = asked.id OR status IN ('held', 'confirmed'))
                     OFFSET 0
                 ) found
             ) earlier ON true"
        )
    };
}

pub const READ: Statement = read!("", "e.fence");

/// [`READ`] for a single request, taking the next fencing token in the same statement.
///
/// The version comes from the snapshot that the orders come from, even if the claim had to wait.
/// The claim does not wait for the disk. Only a crash of Postgres can lose it, which also ends
/// the claimant's connection and with it the sale.
pub const CLAIM_AND_READ: Statement = read!(
    "WITH claim AS (UPDATE events SET fence = fence + 1 WHERE id = $1
                    RETURNING fence, set_config('synchronous_commit', 'off', true)) ",
    "(SELECT fence FROM claim)"
);

/// Builds the write. In its condition, `events` is the row now and `seen` is what was read.
///
/// `remaining` is overwritten with the count that the decision arrived at. That is the lost
/// update, and keeping it from happening is each strategy's job. `sold` and `held` are
/// incremented, so they stay true whatever the strategy does.
#[rustfmt::skip]
macro_rules! write_where {
    ($condition:literal) => {
        $crate::store::sale::Statement {
            for_one: write_where!($condition, "", "EXISTS (SELECT FROM written)"),
            // `IS TRUE` makes this one hash lookup per order, in place of a join.
            for_many: write_where!($condition, "unnest", "(event_id IN (TABLE written)) IS TRUE"),
            condition: $condition,
        }
    };
    ($condition:literal, $each:literal, $event_was_written:literal) => {
        concat!(
            "WITH written AS (
                 UPDATE events
                 SET remaining = seen.remaining, version = events.version + 1,
                     sold = events.sold + seen.sold, held = events.held + seen.held
                 FROM (SELECT ", $each, "($1), ", $each, "($2), ", $each, "($3),
                              ", $each, "($4), ", $each, "($5), ", $each, "($6))
                      seen(id, version, fence, remaining, sold, held)
                 WHERE events.id = seen.id AND (", $condition, ")
                 RETURNING events.id
             ), placed AS (
                 INSERT INTO orders (event_id, id, created_at, expires_at,
                                     quantity, status, buyer, idempotency_key)
                 SELECT * FROM (
                     SELECT ", $each, "($7), ", $each, "($8), ", $each, "($9), ", $each, "($10),
                            ", $each, "($11), ", $each, "($12)::order_status, ", $each, "($13), ", $each, "($14)
                 ) new(event_id)
                 WHERE ", $event_was_written, "
             )
             SELECT id FROM written"
        )
    };
}
pub(crate) use write_where;

/// The books for each group of requests, or `None` if there is no such event. The requests of a
/// group are all for one event, and the groups are in the order of the events' ids.
pub async fn read(
    db: &mut Db,
    statement: &Statement,
    groups: &[&[&Request]],
) -> Result<Vec<Option<Books>>, Fault> {
    // Each event's id, and the part of `asked` that is its own.
    let mut parts: Vec<(Uuid, i32, i32)> = Vec::with_capacity(groups.len());
    // Each request's order id, and the ids of its buyer.
    let mut asked: Vec<(Uuid, RangeInclusive<Uuid>)> = Vec::new();
    for group in groups {
        let start = asked.len();
        asked.extend(group.iter().map(|request| (request.order_id, buyers_ids(request.order_id))));
        asked[start..].sort_unstable_by_key(|(id, _)| *id);
        // A buyer's requests are now side by side, and only the first needs all the orders.
        for same_buyer in asked[start..].chunk_by_mut(|a, b| a.1 == b.1) {
            same_buyer[1..].iter_mut().for_each(|(id, ids)| *ids = *id..=*id);
        }
        parts.push((group[0].event_id, start as i32 + 1, asked.len() as i32));
    }
    let columns = Columns::new(statement, asked.len())
        .bind(&parts, |part| part.0)
        .bind(&parts, |part| part.1)
        .bind(&parts, |part| part.2)
        .bind(&asked, |(id, _)| *id)
        .bind(&asked, |(_, ids)| *ids.start())
        .bind(&asked, |(_, ids)| *ids.end());

    let mut found: Vec<Option<Books>> = vec![None; groups.len()];
    for row in db.read(columns.sql, &columns.params()).await? {
        let event_id: Uuid = row.try_get(0)?;
        let books = match &mut found[parts.partition_point(|part| part.0 < event_id)] {
            Some(books) => books,
            empty => empty.insert(Books { stock: stock(&row)?, earlier: Vec::new() }),
        };
        if row.try_get::<_, Option<Uuid>>("event_id")?.is_some() {
            books.earlier.push(orders::order(&row)?);
        }
    }
    Ok(found)
}

fn stock(row: &Row) -> Result<Stock, Fault> {
    Ok(Stock {
        event_id: row.try_get(0)?,
        remaining: row.try_get(1)?,
        version: row.try_get(2)?,
        fence: row.try_get(3)?,
        max_per_buyer: row.try_get(4)?,
        hold_seconds: row.try_get(5)?,
        strategy: row.try_get(6)?,
        read_at: row.try_get(7)?,
    })
}

/// Writes each event's stock and new orders together, and returns the events that met the
/// condition. Nothing is written for the others. Every decision must sell something.
pub async fn write(
    db: &mut Db,
    statement: &Statement,
    decisions: &[&Decision],
) -> Result<Vec<Uuid>, Fault> {
    let tickets = |decision: &Decision, status: Status| -> i64 {
        decision
            .new_orders()
            .filter(|order| order.status == status)
            .map(|order| order.quantity)
            .sum()
    };
    let orders: Vec<&Order> = decisions.iter().flat_map(|decision| decision.new_orders()).collect();
    let columns = Columns::new(statement, orders.len())
        .bind(decisions, |decision| decision.seen.event_id)
        .bind(decisions, |decision| decision.seen.version)
        .bind(decisions, |decision| decision.seen.fence)
        .bind(decisions, |decision| decision.remaining)
        .bind(decisions, |decision| tickets(decision, Status::Confirmed))
        .bind(decisions, |decision| tickets(decision, Status::Held))
        .bind(&orders, |order| order.event_id)
        .bind(&orders, |order| order.id)
        .bind(&orders, |order| order.created_at)
        .bind(&orders, |order| order.expires_at)
        .bind(&orders, |order| order.quantity)
        .bind(&orders, |order| orders::label(order.status))
        .bind(&orders, |order| &*order.buyer)
        .bind(&orders, |order| order.idempotency_key.as_deref());
    db.write(columns.sql, &columns.params()).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// Binds the parameters of whichever form of a statement fits.
struct Columns<'a> {
    sql: &'static str,
    values: Vec<Box<dyn Param + Send + 'a>>,
    single: bool,
}

impl<'a> Columns<'a> {
    fn new(statement: &Statement, requests: usize) -> Self {
        let single = requests == 1;
        Self {
            sql: if single { statement.for_one } else { statement.for_many },
            values: Vec::new(),
            single,
        }
    }

    fn bind<R, T: Param + Send + 'a>(mut self, rows: &'a [R], field: impl Fn(&'a R) -> T) -> Self {
        self.values.push(match self.single {
            true => Box::new(field(&rows[0])),
            false => Box::new(rows.iter().map(field).collect::<Vec<T>>()),
        });
        self
    }

    fn params(&self) -> Vec<&dyn Param> {
        self.values.iter().map(|value| &**value as &dyn Param).collect()
    }
}
