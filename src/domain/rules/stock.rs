//! Whether tickets can be had: the buyer's limit, the event's stock, each type's, and the seats.

use std::sync::Arc;

use uuid::Uuid;

use crate::domain::{
    books::Books,
    goods::{Goods, Item},
    hall::{Hall, SeatState},
    order_id::BuyerId,
    refusal::Refusal,
};

const MAX_SEATS_PER_ORDER: i64 = 1000;
/// Seating several parties is bin packing, so the search for an arrangement has to end somewhere.
const MAX_SECOND_CHOICES: usize = 50;

/// Checks that the event has such tickets at all.
pub fn check_exists(books: &Books, goods: &Goods) -> Result<(), Refusal> {
    let event = &books.event;
    let invalid = |cause: String| Err(Refusal::Invalid(format!("items: {cause}")));
    let types = || event.types.iter().map(|kind| &kind.name).collect::<Vec<_>>();
    match (goods.items.is_empty(), event.types.is_empty()) {
        (true, false) => {
            return invalid(format!("this event needs them, of the types {:?}", types()));
        }
        (false, true) => return invalid("this event has no types, so send `quantity`".into()),
        _ => {}
    }
    let mut seats = 0;
    for Item { ticket_type: name, quantity, seats: named, .. } in &goods.items {
        let Some(kind) = event.ticket_type(name) else {
            return invalid(format!("there is no type {name:?}; choose from {:?}", types()));
        };
        seats += if kind.seated { *quantity } else { 0 };
        for seat in named {
            let plan = books.hall.as_ref().map(|hall| &hall.seating);
            match plan.and_then(|plan| Some(plan.type_of(plan.block_of(plan.find(seat)?)))) {
                None => return invalid(format!("there is no seat {seat:?}")),
                Some(its) if its != name => {
                    return invalid(format!("the seat {seat:?} is of the type {its:?}"));
                }
                Some(_) => {}
            }
        }
    }
    match seats > MAX_SEATS_PER_ORDER {
        true => invalid(format!("an order has at most {MAX_SEATS_PER_ORDER} seats, not {seats}")),
        false => Ok(()),
    }
}

pub fn check_limit(books: &Books, order_id: Uuid, quantity: i64) -> Result<(), Refusal> {
    let Some(limit) = books.event.max_per_buyer else { return Ok(()) };
    let has = books.owned.get(&BuyerId::of(order_id)).copied().unwrap_or(0);
    if has + quantity > limit { Err(Refusal::BuyerLimit { limit, has }) } else { Ok(()) }
}

/// The goods with their seats, if all of them are there.
pub fn take(books: &Books, goods: &Goods) -> Result<Goods, Refusal> {
    let event = &books.event;
    if let Some(hall) = &books.hall {
        let is_taken = |name: &&Arc<str>| !hall.seating.find(name).is_some_and(|s| hall.is_free(s));
        let named = goods.items.iter().flat_map(|item| &item.seats);
        let seats: Vec<_> = named.filter(is_taken).cloned().collect();
        if !seats.is_empty() {
            return Err(Refusal::SeatTaken { seats });
        }
    }
    for kind in goods.items.iter().filter_map(|item| event.ticket_type(&item.ticket_type)) {
        let lines = goods.items.iter().filter(|item| item.ticket_type == kind.name);
        let wanted: i64 = lines.map(|item| item.quantity).sum();
        if kind.capacity.is_some_and(|capacity| kind.sold + kind.held + wanted > capacity) {
            let (remaining, ticket_type) = (event.available_of(kind), Some(kind.name.clone()));
            return Err(Refusal::SoldOut { remaining, ticket_type });
        }
    }
    if goods.quantity > event.available() {
        return Err(Refusal::SoldOut { remaining: event.available(), ticket_type: None });
    }

    let mut items = goods.items.clone();
    if let Some(hall) = &books.hall {
        let is_seated =
            |item: &Item| event.ticket_type(&item.ticket_type).is_some_and(|k| k.seated);
        seat(hall, items.iter_mut().filter(|item| is_seated(item)).collect())?;
    }
    items.iter_mut().for_each(|item| item.apart = false);
    Ok(Goods { quantity: goods.quantity, items })
}

/// Finds seats for the items that name none.
fn seat(hall: &Hall, mut items: Vec<&mut Item>) -> Result<(), Refusal> {
    // Those with the least choice go first: named seats, then the largest party that will not part.
    items.sort_by_key(|item| (item.seats.is_empty(), item.apart, -item.quantity));
    seat_in_turn(hall, &mut items, &mut { MAX_SECOND_CHOICES })
}

/// Gives the first item its best seats that leave room for the others.
fn seat_in_turn(hall: &Hall, items: &mut [&mut Item], tries: &mut usize) -> Result<(), Refusal> {
    let Some((item, others)) = items.split_first_mut() else { return Ok(()) };
    let mut seat_others = |taken: &[Arc<str>], tries: &mut usize| {
        if others.is_empty() {
            return Ok(());
        }
        let mut hall = hall.clone();
        hall.set_all(taken, SeatState::Held);
        seat_in_turn(&hall, others, tries)
    };
    if !item.seats.is_empty() {
        return seat_others(&item.seats, tries);
    }
    let (ticket_type, party) = (item.ticket_type.clone(), item.quantity as usize);
    let name = |seat| hall.seating.name(seat);
    let mut choices = hall.side_by_side(&ticket_type, party as u32).into_iter();
    let mut seats: Vec<_> = match choices.next() {
        Some(best) => best.map(name).collect(),
        None if item.apart => hall.free_seats(&ticket_type).take(party).map(name).collect(),
        None => Vec::new(),
    };
    if seats.len() != party {
        return Err(Refusal::NotTogether { quantity: item.quantity, ticket_type });
    }
    while let Err(refusal) = seat_others(&seats, tries) {
        seats = choices.next().filter(|_| *tries > 0).ok_or(refusal)?.map(name).collect();
        *tries -= 1;
    }
    item.seats = seats;
    Ok(())
}
