//! Check and take the tickets in one statement. Postgres makes the second UPDATE wait for the
//! first, and then tests its condition against the new row.
//!
//! ```text
//! A: take 1 where remaining >= 1: done, order, commit
//! B: take 1 where remaining >= 1 ...... waits ........ no row: sold out
//! ```
//!
//! Choose it when the rule fits in a WHERE clause. Replays and buyer limits do not, so they are
//! checked afterwards, under the row lock that the UPDATE left, and a "no" rolls it back.

use super::{ALWAYS, Outcome, Sale};

const TAKE: &str =
    "UPDATE events SET remaining = remaining - $2 WHERE id = $1 AND remaining >= $2 RETURNING true";

pub async fn sell(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    loop {
        db.begin("BEGIN").await?;
        let taken = db.lock(sale, TAKE).await?;
        let mut books = db.read(sale).await?;
        if taken {
            books.stock.remaining += sale.request.quantity; // decide as of before the UPDATE
        }
        let decision = sale.decide(books);
        if taken {
            db.write(&ALWAYS, &decision).await?; // the order, and the same count once more
        }
        db.commit().await?; // with no order written, this rolls back

        // Otherwise tickets came back between the UPDATE and the read.
        if taken || !decision.sells() {
            return Ok(decision.answer());
        }
        sale.back_off().await?;
    }
}
