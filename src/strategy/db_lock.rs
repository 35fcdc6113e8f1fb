//! A lock that is a row in a table: its owner, its hold count and when it expires.
//!
//! ```text
//! A: insert the lock's row, read 1, write 0, delete the row
//! B: insert: taken ........... polls ...................... insert, read 0: sold out
//! ```
//!
//! Choose it for long work that must not keep a transaction open, when Postgres is all you have.
//! For a sale it is the slow way to use Postgres: four commits in place of one, counting the
//! fence's. A frozen holder's row expires without its knowing, so it needs that fence.

use super::{Attempt, Outcome::*, Sale};
use crate::shop::{LEASE, LockKind};

const CLAIM: &str = "UPDATE events SET fence = fence + 1 WHERE id = $1 RETURNING remaining, fence";
const TAKE: &str = "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND fence = $3";

pub async fn sell(sale: &Sale) -> Attempt {
    let (event, quantity) = sale.wants();
    // INSERT INTO locks ... ON CONFLICT (name) DO UPDATE ... WHERE locks.expires_at <= now()
    let lock = sale.lock(LockKind::Postgres, LEASE).await?;

    let mut db = sale.connect().await?;
    let [left, token] = db.read(CLAIM, &[&event]).await?;
    let mut outcome = SoldOut;
    if left >= quantity {
        sale.other_work().await;
        outcome = db.sell(TAKE, &[&event, &quantity, &token]).await?.map_or(FencedOff, Sold);
    }

    sale.unlock(lock).await; // DELETE FROM locks WHERE name = $1 AND owner = $2
    Ok(outcome)
}
