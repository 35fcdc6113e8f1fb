//! The two statements of a sale: read the books, and write the decision. Both take many events
//! and many requests; most strategies pass one of each.

use sqlx::{FromRow, Row};
use uuid::Uuid;

use super::Db;
use crate::{
    domain::{Books, Decision, Order, Request, Status, Stock},
    fault::Fault,
};

/// Reads each event's row and its buyers' earlier orders, in one snapshot.
///
/// `ORDER BY`, and `BETWEEN` in place of `=`, leave the planner only the index on buyer and key.
/// With stale statistics it can otherwise walk all of the event's orders by primary key.
macro_rules! read_sql {
    ($before:literal, $fence:literal) => {
        concat!(
            $before,
            "SELECT part.position, e.remaining, e.version, ",
            $fence,
            ", e.max_per_buyer,
                    e.hold_seconds, e.strategy, clock_timestamp(), earlier.*
             FROM unnest($1::uuid[], $2::int[], $3::int[])
                  WITH ORDINALITY AS part(event_id, first, last, position)
             JOIN events e ON e.id = part.event_id
             LEFT JOIN LATERAL (
                 SELECT found.*
                 FROM unnest(($4::text[])[first:last], ($5::text[])[first:last],
                             ($6::bool[])[first:last]) AS asked(buyer, key, new_buyer),
                 LATERAL (
                     (SELECT * FROM orders
                      WHERE e.max_per_buyer IS NOT NULL AND asked.new_buyer
                        AND event_id = e.id AND buyer = asked.buyer
                      ORDER BY idempotency_key)
                     UNION ALL
                     (SELECT * FROM orders
                      WHERE e.max_per_buyer IS NULL
                        AND event_id = e.id AND buyer = asked.buyer
                        AND idempotency_key BETWEEN asked.key AND asked.key
                      ORDER BY idempotency_key)
                 ) found
             ) earlier ON true"
        )
    };
}

pub const READ: &str = read_sql!("", "e.fence");

/// [`READ`] for one event, taking the next fencing token in the same statement.
///
/// The version comes from the snapshot that the orders come from, even if the claim had to wait.
/// The claim does not wait for the disk. Only a crash of Postgres can lose it, which also ends
/// the claimant's connection and with it the sale.
pub const CLAIM_AND_READ: &str = read_sql!(
    "WITH claim AS (UPDATE events SET fence = fence + 1 WHERE id = ANY($1)
                    RETURNING fence, set_config('synchronous_commit', 'off', true)) ",
    "(SELECT fence FROM claim)"
);

/// The books for each group of requests, or `None` if there is no such event. The requests of a
/// group are all for one event.
pub async fn read(
    db: &mut Db,
    sql: &'static str,
    groups: &[&[&Request]],
) -> Result<Vec<Option<Books>>, Fault> {
    let (mut events, mut firsts, mut lasts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut buyers, mut keys, mut new_buyers) = (Vec::new(), Vec::new(), Vec::new());
    for group in groups {
        // In index order, which also puts a buyer's requests side by side.
        let mut asked: Vec<_> =
            group.iter().map(|r| (&*r.buyer, r.idempotency_key.as_deref())).collect();
        asked.sort_unstable();
        events.push(group[0].event_id);
        firsts.push(buyers.len() as i32 + 1);
        let mut previous = None;
        for (buyer, key) in asked {
            new_buyers.push(previous.replace(buyer) != Some(buyer));
            buyers.push(buyer);
            keys.push(key);
        }
        lasts.push(buyers.len() as i32);
    }

    let query = sqlx::query(sql).bind(&events).bind(firsts).bind(lasts);
    let rows = db.run(query.bind(buyers).bind(keys).bind(new_buyers)).await?;

    let mut found: Vec<Option<Books>> = vec![None; groups.len()];
    for row in rows {
        let position = row.try_get::<i64, _>(0)? as usize - 1;
        let books = match &mut found[position] {
            Some(books) => books,
            empty => {
                empty.insert(Books { stock: stock(events[position], &row)?, earlier: Vec::new() })
            }
        };
        if row.try_get::<Option<Uuid>, _>("id")?.is_some() {
            books.earlier.push(Order::from_row(&row)?);
        }
    }
    Ok(found)
}

fn stock(event_id: Uuid, row: &sqlx::postgres::PgRow) -> sqlx::Result<Stock> {
    Ok(Stock {
        event_id,
        remaining: row.try_get(1)?,
        version: row.try_get(2)?,
        fence: row.try_get(3)?,
        max_per_buyer: row.try_get(4)?,
        hold_seconds: row.try_get(5)?,
        strategy: row.try_get(6)?,
        read_at: row.try_get(7)?,
    })
}

/// The statement that writes decisions, with the condition that an event's row must meet.
pub struct Write {
    pub condition: &'static str,
    pub sql: &'static str,
}

/// Builds a [`Write`]. In the condition, `events` is the row now and `seen` is what was read.
///
/// `remaining` is overwritten with the count that the decision arrived at. That is the lost
/// update, and keeping it from happening is each strategy's job. `sold` and `held` are
/// incremented, so they stay true whatever the strategy does.
macro_rules! write_where {
    ($condition:literal) => {
        $crate::store::sale::Write {
            condition: $condition,
            sql: concat!(
                "WITH written AS (
                     UPDATE events
                     SET remaining = seen.remaining, version = events.version + 1,
                         sold = events.sold + seen.sold, held = events.held + seen.held
                     FROM unnest($1::uuid[], $2::bigint[], $3::bigint[], $4::bigint[],
                                 $5::bigint[], $6::bigint[])
                          AS seen(id, version, fence, remaining, sold, held)
                     WHERE events.id = seen.id AND (",
                $condition,
                ")
                     RETURNING events.id
                 ), placed AS (
                     INSERT INTO orders (event_id, id, created_at, expires_at, quantity, status,
                                         buyer, idempotency_key)
                     SELECT * FROM (
                         SELECT unnest($7::uuid[]) AS event_id, unnest($8::uuid[]),
                                unnest($9::timestamptz[]), unnest($10::timestamptz[]),
                                unnest($11::bigint[]), unnest($12::order_status[]),
                                unnest($13::text[]), unnest($14::text[])
                     ) new
                     WHERE (event_id IN (SELECT id FROM written)) IS TRUE
                 )
                 SELECT id FROM written"
            ),
        }
    };
}
pub(crate) use write_where;

/// Writes each event's stock and new orders together, and returns the events that met the
/// condition. Nothing is written for the others.
pub async fn write(
    db: &mut Db,
    statement: &Write,
    decisions: &[&Decision],
) -> Result<Vec<Uuid>, Fault> {
    fn column<'a, T, U>(rows: &[&'a T], field: impl Fn(&'a T) -> U) -> Vec<U> {
        rows.iter().map(|row| field(row)).collect()
    }
    fn tickets(decision: &Decision, status: Status) -> i64 {
        decision
            .new_orders()
            .filter(|order| order.status == status)
            .map(|order| order.quantity)
            .sum()
    }

    let orders: Vec<&Order> = decisions.iter().flat_map(|decision| decision.new_orders()).collect();
    let query = sqlx::query(statement.sql)
        .bind(column(decisions, |d| d.seen.event_id))
        .bind(column(decisions, |d| d.seen.version))
        .bind(column(decisions, |d| d.seen.fence))
        .bind(column(decisions, |d| d.remaining))
        .bind(column(decisions, |d| tickets(d, Status::Confirmed)))
        .bind(column(decisions, |d| tickets(d, Status::Held)))
        .bind(column(&orders, |o| o.event_id))
        .bind(column(&orders, |o| o.id))
        .bind(column(&orders, |o| o.created_at))
        .bind(column(&orders, |o| o.expires_at))
        .bind(column(&orders, |o| o.quantity))
        .bind(column(&orders, |o| o.status))
        .bind(column(&orders, |o| &*o.buyer))
        .bind(column(&orders, |o| o.idempotency_key.as_deref()));
    db.write(query).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
}
