//! Whether an answer is the right one for its request, with the stock at one point of the feed.

use super::{stock::Stock, terms::Terms};
use crate::lab::load::{
    goods::{BLOCK, Goods, Tickets, seat_number, type_number},
    history::{Exchange, FollowUp, Refused, Request, Route, Told},
    stored::{Shown, Status},
};

/// `own` are all exchanges of the same buyer.
pub fn is_true(exchange: &Exchange, own: &[Exchange], stock: &Stock, terms: &Terms) -> bool {
    let capacity = terms.least_capacity(exchange.sent);
    let stands_in_the_way = |refused: &Refused, wish: &Tickets| match &*refused.code {
        "buyer_limit" => (terms.max_per_buyer)
            .is_some_and(|limit| stock.owned(&exchange.buyer) + wish.total() > limit.into()),
        "sold_out" => stock.lacks(wish, capacity, |kind| {
            refused.r#type.as_ref().is_none_or(|name| type_number(name) == Some(kind))
        }),
        "seat_taken" => {
            let is_right = |seat| wish.seats.contains(&seat) && stock.is_taken(seat);
            !refused.seats.is_empty()
                && refused.seats.iter().all(|name| seat_number(name).is_some_and(is_right))
        }
        "not_together" => stock.cannot_seat_together(wish, capacity),
        _ => false,
    };
    let same_key = || own.iter().filter(|other| other.key() == exchange.key());

    match (&exchange.request, &exchange.told) {
        (_, Told::Order { order, .. }) if stock.order(order.id) != Some(order) => false,
        (Request::Place { .. }, Told::Order { order, replayed: true }) => {
            let was_sent_before = exchange.sent > exchange.first_sent
                || same_key().filter(|other| other.first_sent <= exchange.answered).count() > 1;
            was_sent_before && *order.buyer == *exchange.buyer
        }
        (Request::Place { route, tickets, .. }, Told::Order { order, replayed: false }) => {
            let is_as_asked = match (route, order.status) {
                (Route::Waitlist, Status::Waiting) => order.tickets.counts == tickets.counts,
                (Route::Purchases, Status::Confirmed)
                | (Route::Holds | Route::Waitlist, Status::Held) => {
                    fulfils(&order.tickets, tickets, terms.goods)
                }
                _ => false,
            };
            let is_the_only = same_key().filter(|other| other.placed()).count() == 1;
            is_as_asked && is_the_only && *order.buyer == *exchange.buyer
        }
        (Request::Place { route, tickets, .. }, Told::Refused(refused)) => {
            // Once the key has an order, the only right answer is a replay.
            !same_key().filter_map(Exchange::order).any(|order| stock.order(order.id).is_some())
                && (*route != Route::Waitlist || refused.code == "buyer_limit")
                && stands_in_the_way(refused, tickets)
        }
        (Request::Place { tickets, .. }, Told::Nothing) => {
            stock.owned(&exchange.buyer) > 0 || !stock.fits(tickets, capacity)
        }
        (Request::FollowUp(id, follow_up), Told::Order { order, .. }) => {
            order.id == *id && is_done(follow_up, order)
        }
        (Request::FollowUp(id, follow_up), Told::Refused(refused)) => {
            stock.order(*id).is_some_and(|order| match (follow_up, order.status) {
                (FollowUp::Confirm { revive: true }, Status::Expired) => {
                    stands_in_the_way(refused, &order.tickets)
                }
                (_, status) => refusal_for(follow_up, status) == Some(&refused.code),
            })
        }
        (Request::FollowUp(..), Told::Nothing) => true,
    }
}

pub fn fulfils(given: &Tickets, wish: &Tickets, goods: Goods) -> bool {
    let are_neighbours = |&[left, right]: &[u32; 2]| right == left + 1 && right % BLOCK != 0;
    let seats = if goods == Goods::Seats { wish.total() } else { 0 };
    given.counts == wish.counts
        && given.seats.len() as i64 == seats
        && match wish.seats.is_empty() {
            true => wish.apart || given.seats.array_windows().all(are_neighbours),
            false => given.seats == wish.seats,
        }
}

fn is_done(follow_up: &FollowUp, order: &Shown) -> bool {
    match follow_up {
        FollowUp::Confirm { .. } => order.status == Status::Confirmed,
        FollowUp::Cancel { .. } => matches!(order.status, Status::Cancelled | Status::Expired),
        FollowUp::Keep(kept) => order.tickets == *kept,
        FollowUp::Extend(end) => order.expires_at == Some(*end),
    }
}

/// The code with which an order in this status refuses the follow-up, if it does.
fn refusal_for(follow_up: &FollowUp, status: Status) -> Option<&'static str> {
    use FollowUp::{Cancel, Confirm, Extend, Keep};
    match (follow_up, status) {
        (Cancel { only_if_held: true } | Extend(_), Status::Confirmed) => Some("order_confirmed"),
        (Cancel { only_if_held: true } | Extend(_) | Confirm { .. }, Status::Waiting) => {
            Some("order_waiting")
        }
        (Confirm { .. } | Keep(_) | Extend(_), Status::Cancelled) => Some("order_cancelled"),
        (Confirm { .. } | Keep(_) | Extend(_), Status::Expired) => Some("hold_expired"),
        _ => None,
    }
}
