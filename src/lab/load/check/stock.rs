//! An event's stock, as a replay of its feed gives it at one point.

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use crate::lab::load::{
    goods::{BLOCK, Goods, Tickets, type_capacities},
    stored::{Shown, Status},
};

#[derive(Default)]
pub struct Stock<'a> {
    goods: Goods,
    /// Held and sold, for each type.
    taken: [i64; 3],
    /// For each block, a bit for each seat that is taken.
    blocks: Vec<u16>,
    /// What each buyer has or waits for.
    owned: HashMap<&'a str, i64>,
    /// Each order as it is now, and where in the feed it began.
    orders: HashMap<Uuid, (&'a Shown, usize)>,
    /// The waiting orders by what they want, each known by where it began.
    line: HashMap<&'a Tickets, BTreeSet<usize>>,
}

impl<'a> Stock<'a> {
    pub fn new(goods: Goods) -> Self {
        Self { goods, ..Self::default() }
    }

    /// Applies the feed's change number `index`. Returns how many of its seats were taken already.
    pub fn apply(&mut self, index: usize, order: &'a Shown) -> i64 {
        let before = self.orders.get(&order.id).copied();
        let began = before.map_or(index, |(_, began)| began);
        self.orders.insert(order.id, (order, began));
        if let Some((before, _)) = before {
            self.count(before, began, -1);
        }
        let clashes = order.tickets.seats.iter().filter(|seat| self.is_taken(**seat)).count();
        self.count(order, began, 1);
        if has_tickets(order) { clashes as i64 } else { 0 }
    }

    fn count(&mut self, order: &'a Shown, began: usize, sign: i64) {
        let Shown { buyer, status, tickets, .. } = order;
        if *status == Status::Waiting {
            let line = self.line.entry(tickets).or_default();
            if sign > 0 {
                line.insert(began)
            } else {
                line.remove(&began)
            };
        } else if has_tickets(order) {
            for (taken, count) in self.taken.iter_mut().zip(tickets.counts) {
                *taken += sign * i64::from(count);
            }
            for seat in &tickets.seats {
                let (block, bit) = ((seat / BLOCK) as usize, 1 << (seat % BLOCK));
                self.blocks.resize(self.blocks.len().max(block + 1), 0);
                self.blocks[block] = self.blocks[block] & !bit | if sign > 0 { bit } else { 0 };
            }
        } else {
            return;
        }
        *self.owned.entry(buyer).or_default() += sign * tickets.total();
    }

    pub fn order(&self, id: Uuid) -> Option<&'a Shown> {
        self.orders.get(&id).map(|(order, _)| *order)
    }

    pub fn order_count(&self) -> usize {
        self.orders.len()
    }

    pub fn owned(&self, buyer: &str) -> i64 {
        self.owned.get(buyer).copied().unwrap_or(0)
    }

    pub fn taken(&self) -> i64 {
        self.taken.iter().sum()
    }

    pub fn is_taken(&self, seat: u32) -> bool {
        self.block(seat / BLOCK) & 1 << (seat % BLOCK) != 0
    }

    fn block(&self, number: u32) -> u16 {
        self.blocks.get(number as usize).copied().unwrap_or(0)
    }

    /// How many tickets are out beyond the event's capacity or a type's.
    pub fn excess(&self, capacity: u32) -> i64 {
        let types = self.taken.iter().zip(type_capacities(capacity));
        let of_types: i64 = types.map(|(taken, most)| (taken - i64::from(most)).max(0)).sum();
        of_types.max(self.taken() - i64::from(capacity))
    }

    /// Whether too few are left: in the event, or of any of these types.
    pub fn lacks(&self, wish: &Tickets, capacity: u32, types: impl Fn(usize) -> bool) -> bool {
        let is_short = |kind: usize| {
            let (wanted, most) = (wish.counts[kind], type_capacities(capacity)[kind]);
            wanted > 0 && self.taken[kind] + i64::from(wanted) > most.into()
        };
        self.taken() + wish.total() > capacity.into()
            || (0..3).filter(|it| types(*it)).any(is_short)
    }

    /// Whether the wish is for seats side by side, and there are none.
    pub fn cannot_seat_together(&self, wish: &Tickets, capacity: u32) -> bool {
        let has_room = |block: u32| {
            let existing = u16::MAX >> (BLOCK - (capacity - block * BLOCK).min(BLOCK));
            let free = !self.block(block) & existing;
            // Each round takes one seat off every run of free ones.
            free != 0 && (1..wish.total()).fold(free, |runs, _| runs & runs >> 1) != 0
        };
        // Seats go from the front, so room is found soonest from the back.
        self.goods == Goods::Seats
            && wish.seats.is_empty()
            && !wish.apart
            && !(0..capacity.div_ceil(BLOCK)).rev().any(has_room)
    }

    pub fn fits(&self, wish: &Tickets, capacity: u32) -> bool {
        !self.lacks(wish, capacity, |_| true)
            && !wish.seats.iter().any(|seat| self.is_taken(*seat))
            && !self.cannot_seat_together(wish, capacity)
    }

    /// Whether an order fits that has waited longer than this one. All have, if it does not wait.
    pub fn owes_an_offer(&self, before: Option<&Shown>, capacity: u32) -> bool {
        let waiting = before.filter(|order| order.status == Status::Waiting);
        let place = waiting.map_or(usize::MAX, |order| self.orders[&order.id].1);
        self.line.iter().any(|(wish, places)| {
            places.first().is_some_and(|oldest| *oldest < place) && self.fits(wish, capacity)
        })
    }
}

pub fn has_tickets(order: &Shown) -> bool {
    matches!(order.status, Status::Held | Status::Confirmed)
}
