//! Changing an event's settings, or deleting it, without taking a ticket from anyone.

use crate::domain::{
    books::Books,
    event::{Event, TicketType, Window},
    hall::{Hall, SeatState},
    input::{Count, Time},
    refusal::Refusal,
    settings::{EventChange, Types, checked},
};

pub fn decide(books: &Books, change: &EventChange) -> Result<Event, Refusal> {
    let event = books.event.clone();
    let taken = event.sold + event.held;
    let capacity = match change.capacity.map(Count::get) {
        Some(capacity) if capacity < taken => {
            return Err(Refusal::CapacityTooLow(format!(
                "capacity: {taken} tickets are sold or held already"
            )));
        }
        asked => asked.unwrap_or(event.capacity),
    };
    let time = |new: Option<Option<Time>>, old| new.map_or(old, |time| time.map(Time::get));
    checked(Event {
        name: change.name.as_ref().map_or(event.name, |name| name.to_string()),
        capacity,
        remaining: event.remaining + capacity - event.capacity,
        strategy: change.strategy.clone().unwrap_or(event.strategy),
        max_per_buyer: change.max_per_buyer.map_or(event.max_per_buyer, |n| n.map(Count::get)),
        hold_seconds: change.hold_seconds.map_or(event.hold_seconds, Count::get),
        window: Window {
            opens_at: time(change.opens_at, event.window.opens_at),
            closes_at: time(change.closes_at, event.window.closes_at),
        },
        types: change.types.as_ref().map_or(Ok(event.types), |types| retype(books, types))?,
        ..event
    })
}

/// Puts settings that [`decide`] allowed into the books.
pub fn adopt(books: &mut Books, event: &Event, types: Option<&Types>) {
    books.event = event.clone();
    if let Some(Types { seating, .. }) = types {
        let old = books.hall.take();
        let taken = old.iter().flat_map(|old| {
            taken_seats(old)
                .filter_map(|(seat, state)| Some((seating.find(&old.seating.name(seat))?, state)))
        });
        books.hall = event.is_seated().then(|| Hall::new(seating.clone(), taken));
    }
}

pub fn check_unused(event: &Event) -> Result<(), Refusal> {
    let taken = event.sold + event.held;
    if taken > 0 { Err(Refusal::EventInUse { taken }) } else { Ok(()) }
}

/// The new types with the old ones' counts, if every ticket that is out has its place among them.
fn retype(books: &Books, types: &Types) -> Result<Vec<TicketType>, Refusal> {
    if let Some(hall) = &books.hall {
        let (old, new) = (&hall.seating, &types.seating);
        for (seat, _) in taken_seats(hall) {
            let name = old.name(seat);
            let new_type = new.find(&name).map(|seat| new.type_of(new.block_of(seat)));
            if new_type != Some(old.type_of(old.block_of(seat))) {
                return Err(Refusal::CapacityTooLow(format!(
                    "types: the seat {name:?} is sold or held"
                )));
            }
        }
    }
    let (event, mut new) = (&books.event, types.unsold().collect::<Vec<TicketType>>());
    let successor = |old: &TicketType| new.iter().find(|kind| kind.name == old.name);
    let gains_types = event.types.is_empty() && !new.is_empty();
    if gains_types && event.sold + event.held > 0 {
        return Err(Refusal::CapacityTooLow("types: tickets of no type are sold or held".into()));
    }
    if event.waiting > 0 && (gains_types || event.types.iter().any(|old| successor(old).is_none()))
    {
        let cause = "types: orders are waiting, and could be waiting for what this takes away";
        return Err(Refusal::CapacityTooLow(cause.into()));
    }
    // An event shows its types without their rows, so they are easily left out by mistake.
    let loses_rows = |old: &&TicketType| old.seated && successor(old).is_some_and(|it| !it.seated);
    if let Some(old) = event.types.iter().find(loses_rows) {
        return Err(Refusal::Invalid(format!("types: {:?} has rows, so send them too", old.name)));
    }
    for old in event.types.iter().filter(|old| old.sold + old.held > 0) {
        let taken = old.sold + old.held;
        let fits = |kind: &&mut TicketType| {
            (&kind.name, kind.seated) == (&old.name, old.seated)
                && kind.capacity.is_none_or(|capacity| capacity >= taken)
        };
        let Some(kind) = new.iter_mut().find(fits) else {
            let name = &old.name;
            return Err(Refusal::CapacityTooLow(format!(
                "types: {taken} tickets of {name:?} are sold or held"
            )));
        };
        (kind.sold, kind.held) = (old.sold, old.held);
    }
    Ok(new)
}

fn taken_seats(hall: &Hall) -> impl Iterator<Item = (u32, SeatState)> {
    (0..).zip(hall.states()).filter(|(_, state)| *state != SeatState::Free)
}
