//! Check and take the tickets in one statement. Postgres makes the second UPDATE wait for the
//! first, and then tests its condition against the new row.
//!
//! ```text
//! A: take 1 where remaining >= 1: done
//! B: take 1 where remaining >= 1 ... waits ... no row: sold out
//! ```
//!
//! The order is stored by the same statement, `WITH taken AS (UPDATE ... RETURNING id) ...`, so a sale
//! is one round trip and the row's lock never waits for the network. A request that is sent again
//! breaks the order's primary key, which undoes the UPDATE too.
//!
//! Choose it when the rule fits in a WHERE clause. A limit per buyer does not: it costs a read of the
//! buyer's orders while the row is locked.

use super::{Attempt, Outcome::*, Sale};

const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND remaining >= $2";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    sale.other_work().await; // first, as there is no gap to do it in
    let mut db = sale.connect().await?;
    Ok(db.sell(TAKE, &[&event, &quantity]).await?.map_or(SoldOut, Sold))
}
