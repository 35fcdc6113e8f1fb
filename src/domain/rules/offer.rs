//! The waiting list. Tickets that come free go, in the same commit, to the oldest waiting order that
//! they can fill. So between commits no waiting order fits, and a passer-by may have what is left.

use chrono::TimeDelta;

use super::stock;
use crate::domain::{
    books::Books,
    change::Change,
    order::{Order, Status},
};

/// Turns every waiting order that fits into a hold, the oldest first, and records that in the books.
pub fn to_those_who_wait(books: &mut Books) -> Vec<Change> {
    let (mut offers, mut passed) = (Vec::new(), i64::MIN);
    while books.event.available() > 0
        && let Some((&place, id)) = books.line.range(passed + 1..).next()
    {
        passed = place;
        if let Some(change) = offer(books, &books.orders[id]) {
            books.record(&change);
            offers.push(change);
        }
    }
    offers
}

fn offer(books: &Books, order: &Order) -> Option<Change> {
    let (event, goods) = (&books.event, order.goods());
    stock::check_exists(books, &goods).ok()?;
    // Only closing stops offers. Opening is no commit, so an offer put off until then is never made.
    let mut types = goods.items.iter().filter_map(|item| event.ticket_type(&item.ticket_type));
    if event.window.has_closed(books.now) || types.any(|kind| kind.window.has_closed(books.now)) {
        return None;
    }
    let held = order.clone().with_goods(stock::take(books, &goods).ok()?);
    let expires_at = Some(books.now + TimeDelta::seconds(event.hold_seconds));
    Some(Change::editing(order, Order { status: Status::Held, expires_at, ..held }))
}
