//! What becomes of an order: confirming, cancelling, amending and expiry.

use chrono::{DateTime, TimeDelta, Utc};
use uuid::Uuid;

use super::stock;
use crate::domain::{
    books::Books,
    change::Change,
    command::{Action, Amendment, Answer},
    goods::{Goods, Item},
    order::{Order, Status},
    refusal::Refusal,
};

const LONGEST_HOLD: TimeDelta = TimeDelta::days(30);

/// An overdue hold expires here, even if the action is refused, so that the outcome never depends on
/// when the expiry job last ran. One that is to be revived keeps the tickets that it still has.
pub fn decide(
    books: &Books,
    order_id: Uuid,
    action: &Action,
) -> Result<(Option<Change>, Answer), Refusal> {
    let stored = books.orders.get(&order_id).ok_or(Refusal::NoSuchOrder)?;
    let revives = matches!(action, Action::Confirm { revive: true });
    let order = match stored.is_overdue(books.now) && !revives {
        true => Order { status: Status::Expired, ended_at: stored.expires_at, ..stored.clone() },
        false => stored.clone(),
    };
    let (order, refusal) = match act(books, order.clone(), action) {
        Ok(order) => (order, None),
        Err(refusal) => (order, Some(refusal)),
    };
    let change = (order != *stored).then(|| Change::editing(stored, order));
    let order = change.as_ref().map_or(stored, |change| &change.order);
    let answer = refusal.map_or_else(|| Answer::Done(order.clone().into()), Answer::Refused);
    Ok((change, answer))
}

fn act(books: &Books, order: Order, action: &Action) -> Result<Order, Refusal> {
    use Status::{Cancelled, Confirmed, Expired, Held, Waiting};
    let now = Some(books.now);
    match (action, order.status) {
        (Action::Expire, _)
        | (Action::Confirm { .. }, Confirmed)
        | (Action::Cancel { .. }, Cancelled | Expired) => Ok(order),

        (Action::Confirm { .. }, Held) => {
            Ok(Order { status: Confirmed, confirmed_at: now, ..order })
        }
        (Action::Confirm { revive: true }, Expired) => {
            stock::check_exists(books, &order.goods()).map_err(|_| Refusal::HoldExpired)?;
            stock::check_limit(books, order.id, order.quantity)?;
            let taken = stock::take(books, &order.goods())?;
            let order = order.with_goods(taken);
            Ok(Order { status: Confirmed, confirmed_at: now, ended_at: None, ..order })
        }

        (Action::Cancel { only_if_held: false }, _) | (Action::Cancel { .. }, Held) => {
            Ok(Order { status: Cancelled, ended_at: now, ..order })
        }

        (Action::Amend(amendment @ Amendment { expires_at: None, .. }), Waiting | Confirmed)
        | (Action::Amend(amendment), Held) => amend(order, amendment, books.now),

        (_, Waiting) => Err(Refusal::OrderWaiting),
        (_, Confirmed) => Err(Refusal::OrderConfirmed),
        (_, Cancelled) => Err(Refusal::OrderCancelled),
        (_, Expired) => Err(Refusal::HoldExpired),
    }
}

fn amend(mut order: Order, amendment: &Amendment, now: DateTime<Utc>) -> Result<Order, Refusal> {
    if let Some(end) = amendment.expires_at {
        if end <= now || end > now + LONGEST_HOLD {
            return Err(Refusal::Invalid("expires_at: must be within the next 30 days".into()));
        }
        order.expires_at = Some(end);
    }
    match &amendment.keep {
        Some(keep) => kept(&order, keep).map(|goods| order.with_goods(goods)),
        None => Ok(order),
    }
}

/// The part of the order that `keep` names. Where it names no seats, the first are kept.
fn kept(order: &Order, keep: &Goods) -> Result<Goods, Refusal> {
    let invalid = |cause: String| Err(Refusal::Invalid(cause));
    let mut wanted = match (keep.items.as_slice(), order.items.as_slice()) {
        ([], _) if keep.quantity > order.quantity => {
            return invalid(format!("quantity: the order has {}, and cannot grow", order.quantity));
        }
        ([], []) => return Ok(keep.clone()),
        ([], [only]) => vec![Item { quantity: keep.quantity, seats: Vec::new(), ..only.clone() }],
        ([], _) => return invalid("quantity: say in `items` what to keep of a basket".into()),
        (items, _) => items.to_vec(),
    };
    wanted.sort_by_key(|item| item.seats.is_empty());

    // Each of the order's lines starts empty, and gets back what is wanted of it.
    let emptied = |line: &Item| Item { quantity: 0, seats: Vec::new(), ..line.clone() };
    let mut lines: Vec<Item> = order.items.iter().map(emptied).collect();
    for want in &wanted {
        let mut missing = want.quantity;
        let pairs = lines.iter_mut().zip(&order.items);
        for (line, had) in pairs.filter(|(line, _)| line.ticket_type == want.ticket_type) {
            let spare = had.seats.iter().filter(|seat| !line.seats.contains(seat));
            let seats = spare.filter(|seat| want.seats.is_empty() || want.seats.contains(seat));
            let seats: Vec<_> = seats.take(missing as usize).cloned().collect();
            let found = match had.seats.is_empty() && want.seats.is_empty() {
                true => missing.min(had.quantity - line.quantity),
                false => seats.len() as i64,
            };
            line.seats.extend(seats);
            line.quantity += found;
            missing -= found;
        }
        if missing > 0 {
            let is_kept = |seat| lines.iter().any(|line| line.seats.contains(seat));
            let lack = match want.seats.iter().find(|seat| !is_kept(seat)) {
                Some(seat) => format!("no seat {seat:?}"),
                None => "too few tickets".into(),
            };
            let name = &want.ticket_type;
            return invalid(format!("items: the order has {lack} of the type {name:?} to keep"));
        }
    }
    for (line, had) in lines.iter_mut().zip(&order.items) {
        line.seats = had.seats.iter().filter(|seat| line.seats.contains(seat)).cloned().collect();
    }
    lines.retain(|line| line.quantity > 0);
    Ok(Goods::basket(lines))
}
