//! What the buyers of one event were told, and the two rules that every verdict rests on. Neither
//! rule has a clock in it, and a purchase with no clear answer counts in the service's favour.

use std::collections::HashMap;

use hyper::StatusCode;
use tokio::time::Instant;

use crate::lab::words::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Told {
    Sold,
    SoldOut,
    /// Any other answer, or none so far.
    Unknown,
}

#[derive(Clone)]
pub struct Purchase {
    /// Requests with one name are one purchase that was sent again.
    pub buyer: String,
    pub buyer_number: u32,
    pub instance: usize,
    pub quantity: u32,
    pub sent: Instant,
    pub answered: Option<Instant>,
    pub told: Told,
    pub status: Option<StatusCode>,
}

#[derive(Clone)]
pub struct Ledger {
    pub capacity: u32,
    /// Stopped statements that their sender gave up on. Each may have been sent again, and so have
    /// taken a ticket twice.
    pub abandoned: u32,
    /// In the order in which they were sent.
    pub purchases: Vec<Purchase>,
}

/// `purchase` is the place in the ledger of the answer that was wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrong {
    Oversold { purchase: usize, sold: u32 },
    Refused { purchase: usize, left: u32 },
}

impl Ledger {
    pub fn wrong(&self) -> Option<Wrong> {
        self.oversold().or_else(|| self.refused())
    }

    /// The tickets of the purchases that `count`.
    pub fn tickets(&self, count: impl Fn(&Purchase) -> bool) -> u32 {
        let counted = self.purchases.iter().filter(|purchase| count(purchase));
        counted.map(|p| (&p.buyer, p.quantity)).collect::<HashMap<_, _>>().into_values().sum()
    }

    fn oversold(&self) -> Option<Wrong> {
        let sold_by = |time| self.tickets(|p| p.told == Told::Sold && p.answered <= time);
        let sales = self.purchases.iter().enumerate().filter(|(_, p)| p.told == Told::Sold);
        let excess = sales.filter(|(_, sale)| sold_by(sale.answered) > self.capacity);
        let (purchase, _) = excess.min_by_key(|(_, sale)| sale.answered)?;
        Some(Wrong::Oversold { purchase, sold: self.tickets(|p| p.told == Told::Sold) })
    }

    /// Any purchase that had been sent by then may have taken its tickets first.
    fn refused(&self) -> Option<Wrong> {
        self.purchases.iter().enumerate().find_map(|(purchase, refusal)| {
            // 409 is also the usual answer to a key whose first request is still being served.
            let was_sent_twice =
                self.purchases.iter().filter(|p| p.buyer == refusal.buyer).count() > 1;
            if refusal.told != Told::SoldOut || was_sent_twice {
                return None;
            }
            let taken =
                self.tickets(|p| p.told != Told::SoldOut && Some(p.sent) <= refusal.answered);
            let left = self.capacity.saturating_sub(taken + self.abandoned);
            (left >= refusal.quantity).then_some(Wrong::Refused { purchase, left })
        })
    }

    pub fn describe(&self, wrong: Wrong) -> String {
        let capacity = self.capacity as usize;
        match wrong {
            Wrong::Oversold { sold, .. } => {
                format!("Sold {} of {capacity}", counted(sold as usize, "ticket"))
            }
            Wrong::Refused { left, .. } => {
                format!("Said sold out with {left} of {} left", counted(capacity, "ticket"))
            }
        }
    }
}

/// A, B, C and so on, by place in the ledger.
pub fn letter(purchase: usize) -> String {
    let last = char::from(b'A' + (purchase % 26) as u8);
    match purchase / 26 {
        0 => last.into(),
        more => format!("{}{last}", letter(more - 1)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{Told::*, *};

    /// Each purchase is a buyer, a quantity, when it was sent and answered, and what it was told.
    fn wrong(capacity: u32, purchases: &[(&str, u32, u64, u64, Told)]) -> Option<Wrong> {
        let start = Instant::now();
        let purchases = purchases.iter().map(|&(buyer, quantity, sent, answered, told)| Purchase {
            buyer: buyer.into(),
            buyer_number: 0,
            instance: 0,
            quantity,
            sent: start + Duration::from_secs(sent),
            answered: Some(start + Duration::from_secs(answered)),
            told,
            status: None,
        });
        Ledger { capacity, abandoned: 0, purchases: purchases.collect() }.wrong()
    }

    #[test]
    fn only_clear_sales_oversell() {
        assert_eq!(wrong(1, &[("A", 1, 0, 9, Unknown), ("B", 1, 1, 2, Sold)]), None);
        assert_eq!(wrong(1, &[("A", 1, 0, 1, Sold), ("A", 1, 2, 3, Sold)]), None);
        assert_eq!(
            wrong(2, &[("A", 2, 0, 9, Sold), ("B", 1, 1, 2, Sold)]),
            Some(Wrong::Oversold { purchase: 0, sold: 3 })
        );
    }

    #[test]
    fn a_refusal_may_rest_on_any_purchase_sent_before_its_answer() {
        assert_eq!(wrong(1, &[("A", 1, 0, 9, SoldOut), ("B", 1, 8, 10, Sold)]), None);
        assert_eq!(wrong(1, &[("A", 1, 0, 1, Unknown), ("B", 1, 2, 3, SoldOut)]), None);
        assert_eq!(wrong(3, &[("A", 2, 0, 1, Sold), ("B", 2, 2, 3, SoldOut)]), None);
        let refused = Some(Wrong::Refused { purchase: 0, left: 1 });
        assert_eq!(wrong(1, &[("A", 1, 0, 1, SoldOut), ("B", 1, 2, 3, Sold)]), refused);
        assert_eq!(wrong(1, &[("A", 1, 0, 3, SoldOut), ("B", 1, 1, 2, SoldOut)]), refused);
    }
}
