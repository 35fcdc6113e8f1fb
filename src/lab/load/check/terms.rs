//! The settings that the test asked for, and what they may have been at a given time.

use std::time::Duration;

use crate::lab::load::goods::Goods;

#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub goods: Goods,
    /// The capacity at the start.
    pub tickets: u32,
    pub max_per_buyer: Option<u32>,
    /// The oldest first.
    pub raises: Vec<Raise>,
}

/// A change of the capacity to `tickets`, which took effect between these two times.
#[derive(Clone, Copy, Debug)]
pub struct Raise {
    pub tickets: u32,
    pub first_sent: Duration,
    pub answered: Duration,
}

impl Terms {
    /// Allows for somebody else having changed the capacity, at a time that is not known.
    pub(super) fn ending_with(&self, tickets: u32) -> Self {
        let mut terms = Self { tickets: self.tickets.min(tickets), ..self.clone() };
        if tickets != self.most_capacity(Duration::MAX) {
            let tickets = tickets.max(self.most_capacity(Duration::MAX));
            terms.raises.push(Raise {
                tickets,
                first_sent: Duration::ZERO,
                answered: Duration::MAX,
            });
        }
        terms
    }

    pub(super) fn least_capacity(&self, at: Duration) -> u32 {
        self.raises.iter().rfind(|it| it.answered < at).map_or(self.tickets, |it| it.tickets)
    }

    pub(super) fn most_capacity(&self, at: Duration) -> u32 {
        self.raises.iter().rfind(|it| it.first_sent <= at).map_or(self.tickets, |it| it.tickets)
    }
}
