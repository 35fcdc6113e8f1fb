//! What a load test sells, and how that is written in the API.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lab::words::counted;

/// Counted tickets and seats are all of the first.
pub const TYPES: [&str; 3] = ["standard", "early-bird", "vip"];
/// This many seats are side by side. A row is two such blocks, with an aisle between them.
pub const BLOCK: u32 = u16::BITS;
const ROW: u32 = 2 * BLOCK;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Goods {
    #[default]
    Counted,
    Seats,
    Baskets,
}

/// What is asked for, or what an order has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tickets {
    /// For each of the [`TYPES`].
    pub counts: [u32; 3],
    /// Counted from 0 through the whole hall, rising. Empty where the service is to choose.
    pub seats: Box<[u32]>,
    /// Whether seats that are not side by side will do.
    pub apart: bool,
}

impl Goods {
    /// The API's limit for one event.
    pub fn most_tickets(self) -> u32 {
        if self == Self::Seats { 250_000 } else { 1_000_000_000 }
    }

    /// The settings of an event with so many tickets. A larger one has all that a smaller one has.
    pub fn settings(self, tickets: u32) -> Value {
        let block = |first: u32| {
            let seats = BLOCK.min(tickets - first);
            json!({"name": format!("R{}", first / ROW + 1), "first": first % ROW + 1, "seats": seats})
        };
        let types: Vec<Value> = match self {
            Self::Counted => return json!({"capacity": tickets}),
            Self::Seats => {
                let rows: Vec<Value> = (0..tickets).step_by(BLOCK as usize).map(block).collect();
                vec![json!({"name": TYPES[0], "rows": rows})]
            }
            Self::Baskets => (TYPES.iter().zip(type_capacities(tickets)))
                .map(|(name, capacity)| json!({"name": name, "capacity": capacity}))
                .collect(),
        };
        json!({"capacity": tickets, "types": types})
    }

    /// The field of a JSON body that names these tickets.
    pub fn field(self, tickets: &Tickets) -> String {
        let item = |(name, count): (&str, u32)| match &*tickets.seats {
            [] if tickets.apart => json!({"type": name, "quantity": count, "apart": true}),
            [] => json!({"type": name, "quantity": count}),
            seats => json!({"type": name, "seats": Value::from_iter(seats.iter().map(seat_name))}),
        };
        let items = TYPES.into_iter().zip(tickets.counts).filter(|(_, count)| *count > 0);
        match self {
            Self::Counted => format!(r#""quantity":{}"#, tickets.total()),
            _ => format!(r#""items":{}"#, Value::from_iter(items.map(item))),
        }
    }
}

impl std::fmt::Display for Goods {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Tickets {
    pub fn plain(quantity: u32) -> Self {
        Self { counts: [quantity, 0, 0], ..Self::default() }
    }

    pub fn total(&self) -> i64 {
        self.counts.into_iter().map(i64::from).sum()
    }

    /// Only the first of them.
    pub fn first(&self) -> Self {
        let kept = self.counts.iter().position(|count| *count > 0);
        Self {
            counts: std::array::from_fn(|kind| u32::from(Some(kind) == kept)),
            seats: self.seats.iter().copied().take(1).collect(),
            apart: false,
        }
    }
}

impl std::fmt::Display for Tickets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", counted(self.total() as usize, "ticket"))?;
        self.seats.iter().try_for_each(|seat| write!(f, " {}", seat_name(seat)))
    }
}

/// Together they are more than the event's, so both limits are met.
pub fn type_capacities(tickets: u32) -> [u32; 3] {
    [tickets, tickets / 4, tickets / 10]
}

pub fn type_number(name: &str) -> Option<usize> {
    TYPES.iter().position(|known| *known == name)
}

fn seat_name(seat: &u32) -> String {
    format!("R{}-{}", seat / ROW + 1, seat % ROW + 1)
}

pub fn seat_number(name: &str) -> Option<u32> {
    let (row, place) = name.strip_prefix('R')?.split_once('-')?;
    let [row, place] = [row, place].map(|number| number.parse::<u16>().ok()?.checked_sub(1));
    let (row, place) = (u32::from(row?), u32::from(place?));
    (place < ROW).then_some(row * ROW + place)
}
