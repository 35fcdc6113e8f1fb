//! What the checker found, over all events of a sale.

use serde::Serialize;

use crate::domain::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Findings {
    pub capacity: i64,
    /// Tickets in confirmed orders.
    pub sold: i64,
    /// Tickets in held orders.
    pub held: i64,
    /// The most tickets that were out at one time beyond the capacity, of the event or of a type.
    pub oversold: i64,
    /// Seats given to one order while another had them.
    pub seats_sold_twice: i64,
    /// Buyers who were refused or left unanswered, though their tickets were there all the while.
    pub undersold: i64,
    /// Orders with an acknowledged change that is not stored.
    pub lost: i64,
    /// Stored changes that were refused, or that nobody had asked for yet.
    pub stored_but_refused: i64,
    /// Orders beyond the one of an idempotency key.
    pub doubled: i64,
    /// Other answers that were true at no time while they were awaited.
    pub wrong_answers: i64,
    /// Orders that took their buyer past the limit.
    pub over_limit: i64,
    /// How often a waiting order that fitted was passed or left waiting.
    pub passed_over: i64,
    /// Orders that a replay of the feed does not give as they are stored, and repeats in it.
    pub feed_errors: i64,
    /// How far the event's counters are from its orders, in tickets.
    pub drift: i64,
    /// Buyers who never got a clear answer.
    pub unanswered: i64,
    /// Tickets that came on sale on the way, from an order or by a raised capacity.
    pub restocked: i64,
    /// One of the answers or changes that were found wrong.
    pub example: Option<String>,
}

impl Findings {
    /// The gravest thing found.
    pub fn verdict(&self) -> Verdict {
        if self.lost > 0 {
            Verdict::Lost
        } else if self.oversold + self.seats_sold_twice > 0 {
            Verdict::Oversold
        } else if !self.could_be_a_race()
            || self.stored_but_refused + self.over_limit + self.passed_over + self.drift > 0
        {
            Verdict::Inconsistent
        } else if self.undersold > 0 {
            Verdict::Undersold
        } else {
            Verdict::Correct
        }
    }

    /// Whether a race on the stock can explain all that was found.
    pub fn could_be_a_race(&self) -> bool {
        self.lost + self.doubled + self.wrong_answers + self.feed_errors == 0
    }

    /// "3 sold beyond capacity, 1 doubled". Empty if only an outage kept buyers from tickets.
    pub fn in_words(&self) -> String {
        let unless_oversold = |count| if self.oversold > 0 { 0 } else { count };
        let counts = [
            (self.lost, "acknowledged but missing"),
            (self.oversold, "sold beyond capacity"),
            (self.seats_sold_twice, "seated where another sat"),
            (self.doubled, "doubled"),
            (self.stored_but_refused, "stored but refused or unasked"),
            (self.wrong_answers, "answered wrongly"),
            (self.over_limit, "over a buyer's limit"),
            (self.passed_over, "passed over while waiting"),
            (self.feed_errors, "wrong in the feed"),
            (unless_oversold(self.drift), "off in the counters"),
            (self.undersold - self.unanswered, "turned away while tickets were left"),
        ];
        let found = counts.iter().filter(|(count, _)| *count > 0);
        found.map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn give_example(&mut self, describe: impl FnOnce() -> String) {
        self.example.get_or_insert_with(describe);
    }
}
