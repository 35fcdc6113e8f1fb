//! Which of an event's seats are free, and which of those are best.
//!
//! Free seats are kept as gaps, by place and by size, so a search takes no longer as the hall fills
//! or fragments. A copy shares its memory with the original, so a decision can work on its own.

use std::{ops::Range, sync::Arc};

use imbl::{OrdMap, OrdSet};

use super::{goods::Item, order::Status, seating::Seating};

/// As the seat map spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum SeatState {
    Free = b'-',
    Held = b'h',
    Sold = b's',
}

#[derive(Clone, Debug)]
pub struct Hall {
    pub seating: Arc<Seating>,
    /// Each gap's first seat, and its size. No gap crosses an aisle.
    gaps: OrdMap<u32, u32>,
    /// The same gaps: section, size, first seat.
    by_size: OrdSet<(u8, u32, u32)>,
    held: OrdSet<u32>,
}

impl Hall {
    /// Every seat that is not in `taken` is free. A later entry overrides an earlier one.
    pub fn new(seating: Arc<Seating>, taken: impl Iterator<Item = (u32, SeatState)>) -> Self {
        let mut states = vec![SeatState::Free; seating.size() as usize];
        taken.for_each(|(seat, state)| states[seat as usize] = state);
        let held = (0..).zip(&states).filter(|(_, state)| **state == SeatState::Held);
        let held = held.map(|(seat, _): (u32, _)| seat).collect();
        let mut hall =
            Self { seating: seating.clone(), gaps: OrdMap::new(), by_size: OrdSet::new(), held };
        for block in seating.blocks() {
            let mut start = block.seats.start;
            for run in states[start as usize..block.seats.end as usize].chunk_by(PartialEq::eq) {
                let end = start + run.len() as u32;
                if run[0] == SeatState::Free {
                    hall.add_gap(block.section, start..end);
                }
                start = end;
            }
        }
        hall
    }

    pub fn is_free(&self, seat: u32) -> bool {
        self.gap_around(seat).is_some()
    }

    /// Every seat's state, in the plan's order.
    pub fn states(&self) -> Vec<SeatState> {
        let mut states = vec![SeatState::Sold; self.seating.size() as usize];
        for (&start, &size) in &self.gaps {
            states[start as usize..][..size as usize].fill(SeatState::Free);
        }
        self.held.iter().for_each(|seat| states[*seat as usize] = SeatState::Held);
        states
    }

    /// Follows a change to an order: the seats that it released, and its status and items since.
    pub fn follow<'a>(
        &mut self,
        released: impl IntoIterator<Item = &'a Arc<str>>,
        status: Status,
        items: &[Item],
    ) {
        self.set_all(released, SeatState::Free);
        let seats = items.iter().flat_map(|item| &item.seats);
        match status {
            Status::Held => self.set_all(seats, SeatState::Held),
            Status::Confirmed => self.set_all(seats, SeatState::Sold),
            _ => {}
        }
    }

    /// Sets the seats of these names. One that the plan does not have is passed over.
    pub fn set_all<'a>(&mut self, names: impl IntoIterator<Item = &'a Arc<str>>, state: SeatState) {
        for name in names {
            if let Some(seat) = self.seating.find(name) {
                self.set(seat, state);
            }
        }
    }

    pub fn set(&mut self, seat: u32, state: SeatState) {
        if state == SeatState::Held {
            self.held.insert(seat);
        } else if self.held.contains(&seat) {
            self.held.remove(&seat);
        }
        let block = self.seating.block_of(seat);
        let (section, row) = (block.section, block.seats.clone());
        match (self.gap_around(seat), state) {
            (Some(gap), SeatState::Held | SeatState::Sold) => {
                self.remove_gap(section, &gap);
                self.add_gap(section, gap.start..seat);
                self.add_gap(section, seat + 1..gap.end);
            }
            (None, SeatState::Free) => {
                let mut joined = seat..seat + 1;
                for neighbour in [seat.wrapping_sub(1), seat + 1] {
                    let gap = row.contains(&neighbour).then(|| self.gap_around(neighbour));
                    if let Some(gap) = gap.flatten() {
                        self.remove_gap(section, &gap);
                        joined = joined.start.min(gap.start)..joined.end.max(gap.end);
                    }
                }
                self.add_gap(section, joined);
            }
            _ => {}
        }
    }

    /// Seats that are side by side: one choice for each size of gap, the best first. A gap in which
    /// the party would leave a single seat comes last. A lone buyer just takes the best free seat.
    pub fn side_by_side(&self, ticket_type: &str, party: u32) -> Vec<Range<u32>> {
        let Some((section, seats)) = self.seating.section(ticket_type) else { return Vec::new() };
        if party == 1 {
            return self.gaps.range(seats).take(1).map(|(&start, _)| start..start + 1).collect();
        }
        let from_size = |size| self.by_size.range((section, size, 0)..(section + 1, 0, 0)).next();
        let gaps = std::iter::successors(from_size(party), |(_, size, _)| from_size(size + 1));
        let mut gaps: Vec<_> = gaps.collect();
        gaps.sort_unstable_by_key(|(_, size, start)| (*size == party + 1, *start));
        gaps.into_iter().map(|&(_, _, start)| start..start + party).collect()
    }

    /// A type's free seats, the best first.
    pub fn free_seats(&self, ticket_type: &str) -> impl Iterator<Item = u32> {
        let seats = self.seating.section(ticket_type).map_or(0..0, |(_, seats)| seats);
        self.gaps.range(seats).flat_map(|(&start, &size)| start..start + size)
    }

    /// Roughly, for a cache's budget.
    pub fn bytes(&self) -> usize {
        96 * self.seating.blocks().len() + 48 * self.gaps.len() + 12 * self.held.len()
    }

    fn gap_around(&self, seat: u32) -> Option<Range<u32>> {
        let (&start, &size) = self.gaps.get_prev(&seat)?;
        Some(start..start + size).filter(|gap| gap.contains(&seat))
    }

    fn add_gap(&mut self, section: u8, gap: Range<u32>) {
        if !gap.is_empty() {
            self.gaps.insert(gap.start, gap.end - gap.start);
            self.by_size.insert((section, gap.end - gap.start, gap.start));
        }
    }

    fn remove_gap(&mut self, section: u8, gap: &Range<u32>) {
        self.gaps.remove(&gap.start);
        self.by_size.remove(&(section, gap.end - gap.start, gap.start));
    }
}
