//! A new order: a replay comes first, then the sale's window, the buyer's limit and the stock.

use chrono::{DateTime, TimeDelta, Utc};

use super::stock;
use crate::domain::{
    books::Books,
    change::Change,
    command::{Answer, Request},
    event::{ENGINE, Event},
    goods::Goods,
    order::{Kind, Order, Status},
    refusal::Refusal,
};

pub fn decide(books: &Books, request: &Request) -> Result<(Option<Change>, Answer), Refusal> {
    let Request { order_id, kind, goods, .. } = request;
    if let Some(order) = books.orders.get(order_id) {
        return match is_repeat(request, order) {
            true => Ok((None, Answer::Replayed(order.clone().into()))),
            false => Err(Refusal::KeyMismatch),
        };
    }
    let waits = *kind == Kind::Waitlist;
    let is_ours = request.strategy(&books.event) == ENGINE;
    let feature = books.event.needs_engine_for().or(waits.then_some("a waiting list"));
    if let Some(feature) = feature.filter(|_| !is_ours || books.event.strategy != ENGINE) {
        return Err(Refusal::NeedsEngine(feature));
    }
    if waits && goods.items.iter().any(|item| !item.seats.is_empty()) {
        return Err(Refusal::Invalid("items: a waiting order cannot name its seats".into()));
    }
    stock::check_exists(books, goods)?;
    check_on_sale(books, goods)?;
    stock::check_limit(books, *order_id, goods.quantity)?;

    let mut order = new_order(request, &books.event, books.now);
    order.place = waits.then_some(books.last_place + 1);
    let order = match stock::take(books, goods) {
        Ok(_) if !is_ours => return Ok((None, Answer::Allowed)),
        Ok(taken) => order.with_goods(taken),
        Err(_) if waits => {
            let position = Some(books.event.waiting + 1);
            Order { status: Status::Waiting, expires_at: None, position, ..order }
        }
        Err(refusal) => return Err(refusal),
    };
    Ok((Some(Change::placing(order.clone())), Answer::Placed(order.into())))
}

/// The order that a request makes if it gets its tickets.
pub fn new_order(request: &Request, event: &Event, now: DateTime<Utc>) -> Order {
    let (status, expires_at) = match request.kind {
        Kind::Purchase => (Status::Confirmed, None),
        _ => (Status::Held, Some(now + TimeDelta::seconds(event.hold_seconds))),
    };
    Order {
        id: request.order_id,
        event_id: request.event_id,
        buyer: request.buyer.clone(),
        quantity: request.goods.quantity,
        items: request.goods.items.clone(),
        status,
        position: None,
        created_at: now,
        expires_at,
        confirmed_at: None,
        ended_at: None,
        idempotency_key: request.idempotency_key.clone(),
        asked: None,
        place: None,
        edits: 0,
    }
}

/// Whether this order is what the very same request made.
fn is_repeat(request: &Request, order: &Order) -> bool {
    let asked = order.asked.as_deref().cloned().unwrap_or_else(|| order.goods());
    (&order.buyer, &order.idempotency_key, order.kind(), &asked)
        == (&request.buyer, &request.idempotency_key, request.kind, &request.goods)
}

fn check_on_sale(books: &Books, goods: &Goods) -> Result<(), Refusal> {
    let Books { event, now, .. } = books;
    let mut types = goods.items.iter().filter_map(|item| event.ticket_type(&item.ticket_type));
    let (window, ticket_type) = match types.find(|kind| !kind.window.is_open(*now)) {
        Some(kind) => (event.window.and(kind.window), Some(kind.name.clone())),
        None => (event.window, None),
    };
    if window.is_open(*now) { Ok(()) } else { Err(Refusal::NotOnSale { window, ticket_type }) }
}
