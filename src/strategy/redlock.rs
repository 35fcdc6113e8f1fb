//! The Redis lock on five independent servers. Whoever gets three of them holds it.
//!
//! ```text
//! A: gets servers 1 2 3, read 1, write 0, unlock all
//! B: gets servers 4 5: no majority, gives them back ... gets all five, read 0: sold out
//! ```
//!
//! Choose it when a Redis lock has to outlive the loss of a server. Servers that restart empty
//! can grant a second majority, so it still needs the fence. Postgres issues the tokens, as
//! Redlock has none.

use super::{Attempt, Outcome::*, Sale};
use crate::shop::{LEASE, LockKind};

const CLAIM: &str = "UPDATE events SET fence = fence + 1 WHERE id = $1 RETURNING remaining, fence";
const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND fence = $3";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    // On each server, in Lua: unless name EXISTS, HSET name owner 1 and PEXPIRE name 3000
    let lock = sale.lock(LockKind::Redlock, LEASE).await?;

    let mut db = sale.connect().await?;
    let [left, token] = db.read(CLAIM, &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        outcome = db.sell(TAKE, &[&event, &quantity, &token]).await?.map_or(FencedOff, Sold);
    }

    sale.unlock(lock).await; // on each server: if HEXISTS name owner, DEL name
    Ok(outcome)
}
