//! The timeline of a trial: who sent which statement, in the order in which they took effect.

use std::collections::HashMap;

use comfy_table::{ColumnConstraint, ContentArrangement, Width};
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    ledger::{Ledger, Told, Wrong, letter},
    routine::Routine,
    tap::{Entry, Kind},
};
use crate::lab::{table::table, words::counted};

/// A longer timeline loses its middle.
const MOST_LINES: usize = 60;
const COLUMN_WIDTH: u16 = 46;

#[derive(Clone, PartialEq, Serialize)]
pub struct Line {
    /// A, B and so on, or `None` for something that happens to them all.
    pub buyer: Option<String>,
    pub text: String,
}

/// What the grader did. An `entry` is a place in the journal, and a `purchase` one in the ledger.
pub enum Note {
    Stopped { purchase: usize, entry: usize, before_commit: bool },
    Lifted { entry: usize, at: Instant },
    Remark { text: String, at: Instant },
}

pub struct Record<'a> {
    pub event: &'a Value,
    pub ledger: &'a Ledger,
    pub routine: &'a Routine,
    pub entries: &'a [Entry],
    pub first_entry: usize,
    pub notes: &'a [Note],
    /// The purchases whose statements are shown.
    pub cast: usize,
}

impl Record<'_> {
    pub fn tell(&self) -> Vec<Line> {
        let mut lines = self.purchases();
        for (index, purchase) in self.senders().into_iter().filter(|(_, p)| *p < self.cast) {
            let said = self.statement(index).into_iter();
            lines.extend(said.map(|(at, text)| (at, Line { buyer: Some(letter(purchase)), text })));
        }
        for note in self.notes {
            if let Note::Remark { text, at } = note {
                lines.push((*at, Line { buyer: None, text: text.clone() }));
            }
        }
        lines.sort_by_key(|(at, _)| *at);
        shorten(lines.into_iter().map(|(_, line)| line))
    }

    fn purchases(&self) -> Vec<(Instant, Line)> {
        let wrong = self.ledger.wrong().map(|wrong| match wrong {
            Wrong::Oversold { purchase, .. } | Wrong::Refused { purchase, .. } => purchase,
        });
        let mut lines = Vec::new();
        for (place, purchase) in self.ledger.purchases.iter().enumerate() {
            let line = |text| Line { buyer: Some(letter(place)), text };
            let is_repeat = place > 0 && purchase.buyer == self.ledger.purchases[0].buyer;
            let wish = match is_repeat {
                true => "the same as A, with A's key".into(),
                false => counted(purchase.quantity as usize, "ticket"),
            };
            let asks = format!("asks instance {} for {wish}", purchase.instance + 1);
            lines.push((purchase.sent, line(asks)));
            let told = match (purchase.told, purchase.status) {
                (Told::Sold, _) => "is told SOLD".into(),
                (Told::SoldOut, _) => "is told SOLD OUT".into(),
                (Told::Unknown, Some(status)) => format!("is told {status}"),
                (Told::Unknown, None) => "gets no answer".into(),
            };
            let mark = if wrong == Some(place) { "  <-- WRONG" } else { "" };
            lines.extend(purchase.answered.map(|at| (at, line(format!("{told}{mark}")))));
        }
        lines
    }

    fn statement(&self, index: usize) -> Vec<(Instant, String)> {
        let Entry { statement, arrived, passed, answer, waited, .. } = &self.entries[index];
        let stop = self.stop(index);
        let result = match answer {
            Some((_, answer)) if !answer.is_empty() => format!(" -> {answer}"),
            _ => String::new(),
        };
        let text = &statement.text;
        let mut lines = match (passed, answer) {
            (Some(passed), Some((answered, _))) if *waited => vec![
                (*passed, format!("{text} (waits for a lock)")),
                (*answered, format!("(has the lock){result}")),
            ],
            (Some(passed), _) => vec![(*passed, format!("{text}{result}"))],
            (None, _) => Vec::new(),
        };
        match stop {
            Some((_, true, lifted)) => {
                lines.push((
                    *passed.as_ref().unwrap_or(arrived),
                    "(stopped before that commits)".into(),
                ));
                lines.extend(lifted.map(|at| (at, "(commits)".into())));
            }
            Some(_) if passed.is_none() => {
                lines.push((*arrived, format!("(stopped before {text})")))
            }
            Some(_) => lines.insert(0, (*arrived, "(stopped here)".into())),
            None => {}
        }
        lines
    }

    /// If the entry was stopped: whose it is, whether before its commit, and when it was let go.
    fn stop(&self, index: usize) -> Option<(usize, bool, Option<Instant>)> {
        let place = self.first_entry + index;
        let lifted = self.notes.iter().find_map(|note| match note {
            Note::Lifted { entry, at } if *entry == place => Some(*at),
            _ => None,
        });
        self.notes.iter().find_map(|note| match note {
            Note::Stopped { purchase, entry, before_commit } if *entry == place => {
                Some((*purchase, *before_commit, lifted))
            }
            _ => None,
        })
    }

    /// Each statement of these sales, and whose it is. A transaction has one sender throughout.
    fn senders(&self) -> Vec<(usize, usize)> {
        let (mut transactions, mut open) = (Vec::<Vec<usize>>::new(), HashMap::new());
        for (index, Entry { statement, connection, .. }) in self.entries.iter().enumerate() {
            if !statement.in_transaction || !open.contains_key(connection) {
                open.insert(*connection, transactions.len());
                transactions.push(Vec::new());
            }
            if statement.kind != Kind::Chatter {
                transactions[open[connection]].push(index);
            }
        }
        let mut senders = Vec::new();
        for transaction in transactions.iter().filter(|indices| self.is_of_a_sale(indices)) {
            if let Some(purchase) = self.sender(transaction, &senders) {
                senders.extend(transaction.iter().map(|index| (*index, purchase)));
            }
        }
        senders
    }

    fn is_of_a_sale(&self, transaction: &[usize]) -> bool {
        let event = self.event.as_str().map_or_else(|| self.event.to_string(), String::from);
        transaction.iter().map(|index| &self.entries[*index].statement).any(|statement| {
            self.routine.count(&statement.shape).is_some()
                || (mentions(&statement.text, &event)
                    && !self.routine.background.contains(&statement.shape))
        })
    }

    /// Certain where an instance serves one buyer. Among several, the likeliest is taken.
    fn sender(&self, transaction: &[usize], known: &[(usize, usize)]) -> Option<usize> {
        if let Some((purchase, ..)) = transaction.iter().find_map(|index| self.stop(*index)) {
            return Some(purchase);
        }
        let entries = || transaction.iter().map(|index| &self.entries[*index]);
        let first = entries().find(|entry| entry.statement.matters())?;
        let purchases = self.ledger.purchases.iter().enumerate();
        let present =
            purchases.filter(|(_, p)| p.instance == first.instance && p.sent <= first.arrived);
        let likeliest = present.max_by_key(|(place, purchase)| {
            let own =
                || known.iter().filter(|(_, sender)| sender == place).map(|(index, _)| *index);
            let is_stopped = own().any(|index| {
                self.entries[index].arrived < first.arrived
                    && self
                        .stop(index)
                        .is_some_and(|(.., lifted)| lifted.is_none_or(|at| first.arrived < at))
            });
            (
                entries().any(|entry| mentions(&entry.statement.text, &purchase.buyer)),
                purchase.answered.is_none_or(|answered| first.arrived <= answered),
                !is_stopped,
                own().all(|index| self.entries[index].statement.shape != first.statement.shape),
                own().filter(|index| self.entries[*index].connection == first.connection).max(),
            )
        });
        likeliest.map(|(place, _)| place)
    }
}

/// Whether the text has this word, and not only as part of a longer one.
fn mentions(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Says once what a buyer repeats, as in polling or renewing a lease.
fn shorten(lines: impl Iterator<Item = Line>) -> Vec<Line> {
    let mut counted: Vec<(Line, usize)> = Vec::new();
    for line in lines {
        match counted.iter_mut().rfind(|(earlier, _)| earlier.buyer == line.buyer) {
            Some((earlier, times)) if *earlier == line => *times += 1,
            _ => counted.push((line, 1)),
        }
    }
    let with_count = |(line, times): (Line, usize)| match times {
        1 => line,
        _ => Line { text: format!("{} ({times} times)", line.text), ..line },
    };
    let mut lines: Vec<Line> = counted.into_iter().map(with_count).collect();
    if lines.len() > MOST_LINES {
        let middle = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
        let gap = Line { buyer: None, text: format!("{} more lines", middle.len()) };
        lines.splice(middle, [gap]);
    }
    lines
}

/// UUIDs and hashes, cut to as much as tells them apart.
fn abbreviate_ids(text: &str) -> String {
    let is_in_id = |c: char| c.is_ascii_hexdigit() || c == '-';
    let pieces = text.split_inclusive(|c| !is_in_id(c)).map(|piece| {
        let (id, rest) = piece.split_at(piece.trim_end_matches(|c| !is_in_id(c)).len());
        match id.len() {
            ..32 => piece.to_owned(),
            length => format!("{}..{}{rest}", &id[..4], &id[length - 4..]),
        }
    });
    pieces.collect()
}

/// For the terminal: A on the left, and all who come after on the right.
pub fn draw(lines: &[Line]) -> String {
    let mut table = table(&["", "A", "the others"], &[0]);
    let column = ColumnConstraint::Absolute(Width::Fixed(COLUMN_WIDTH));
    table.set_content_arrangement(ContentArrangement::Disabled);
    table.set_constraints([ColumnConstraint::ContentWidth, column, column]);
    for (number, Line { buyer, text }) in (1..).zip(lines) {
        let text = abbreviate_ids(text);
        let (left, right) = match buyer.as_deref() {
            Some("A") => (text, String::new()),
            Some(buyer) => (String::new(), format!("{buyer}: {text}")),
            None => (format!("*** {text} ***"), String::new()),
        };
        table.add_row([number.to_string(), left, right]);
    }
    table.to_string()
}
