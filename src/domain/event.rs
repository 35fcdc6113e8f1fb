//! An event, the changes that can be asked of it, and the audit of its books.

use serde::{Deserialize, Serialize};
use serde_with::rust::{double_option, unwrap_or_skip};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{Capacity, Count, HoldSeconds, Quantity, Refusal, Text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub id: Uuid,
    pub name: String,
    pub capacity: i64,
    /// The stock counter. An unsafe strategy corrupts it.
    pub remaining: i64,
    /// Tickets in confirmed orders.
    pub sold: i64,
    /// Tickets in held orders.
    pub held: i64,
    pub strategy: String,
    #[schema(required)]
    pub max_per_buyer: Option<i64>,
    pub hold_seconds: i64,
    /// Advances with every change to the stock or the settings.
    pub version: i64,
    /// The latest fencing token that a lock holder claimed.
    pub fence: i64,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    #[schema(value_type = String, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$", example = "Spring concert")]
    pub name: Text,
    #[schema(value_type = i64, minimum = 0, maximum = 1_000_000_000, example = 100)]
    pub capacity: Capacity,
    /// A name from `GET /strategies`. The default is `batch`.
    #[schema(example = "batch")]
    pub strategy: Option<String>,
    /// How many held and confirmed tickets one buyer may have. The default is no limit.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 1_000_000_000, example = 4)]
    pub max_per_buyer: Option<Quantity>,
    /// How long a hold lasts. The default is 600.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 2_592_000, example = 600)]
    pub hold_seconds: Option<HoldSeconds>,
}

impl NewEvent {
    pub fn into_event(self, id: Uuid, strategy: &str) -> Event {
        Event {
            id,
            name: self.name.into_inner().to_string(),
            capacity: self.capacity.get(),
            remaining: self.capacity.get(),
            sold: 0,
            held: 0,
            strategy: strategy.into(),
            max_per_buyer: self.max_per_buyer.map(Count::get),
            hold_seconds: self.hold_seconds.map_or(600, Count::get),
            version: 0,
            fence: 0,
        }
    }
}

/// Fields that are left out stay as they are.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventChange {
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = String, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$")]
    pub name: Option<Text>,
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 0, maximum = 1_000_000_000)]
    pub capacity: Option<Capacity>,
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = String)]
    pub strategy: Option<String>,
    /// Null removes the limit.
    #[serde(default, deserialize_with = "double_option::deserialize")]
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 1_000_000_000)]
    pub max_per_buyer: Option<Option<Quantity>>,
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 1, maximum = 2_592_000)]
    pub hold_seconds: Option<HoldSeconds>,
}

impl EventChange {
    pub fn apply(self, event: Event) -> Result<Event, Refusal> {
        let taken = event.sold + event.held;
        let capacity = match self.capacity.map(Count::get) {
            Some(capacity) if capacity < taken => return Err(Refusal::CapacityTooLow { taken }),
            asked => asked.unwrap_or(event.capacity),
        };
        Ok(Event {
            name: self.name.map_or(event.name, |name| name.into_inner().to_string()),
            capacity,
            remaining: event.remaining + capacity - event.capacity,
            strategy: self.strategy.unwrap_or(event.strategy),
            max_per_buyer: self
                .max_per_buyer
                .map_or(event.max_per_buyer, |limit| limit.map(Count::get)),
            hold_seconds: self.hold_seconds.map_or(event.hold_seconds, Count::get),
            version: event.version + 1,
            ..event
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Correct,
    /// The orders hold more tickets than exist.
    Oversold,
    /// A buyer was refused while tickets were left. Only a load test can see this.
    Undersold,
    /// An acknowledged order is not stored. Only a load test can see this.
    Lost,
    /// The counters, the orders and the answers disagree in some other way.
    Inconsistent,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// An event's counters against its orders. `sold` and `held` are counted from the orders.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Audit {
    pub event_id: Uuid,
    pub verdict: Verdict,
    pub capacity: i64,
    pub remaining: i64,
    pub held: i64,
    pub sold: i64,
    /// Tickets beyond the capacity.
    pub oversold: i64,
    /// remaining + held + sold - capacity, which is 0 in sound books.
    pub drift: i64,
    pub orders: i64,
}

impl Audit {
    pub fn of(event: &Event, sold: i64, held: i64, orders: i64) -> Self {
        let oversold = (sold + held - event.capacity).max(0);
        let drift = event.remaining + held + sold - event.capacity;
        let verdict = if oversold > 0 {
            Verdict::Oversold
        } else if drift != 0 || (sold, held) != (event.sold, event.held) {
            Verdict::Inconsistent
        } else {
            Verdict::Correct
        };
        let Event { id: event_id, capacity, remaining, .. } = *event;
        Self { event_id, verdict, capacity, remaining, held, sold, oversold, drift, orders }
    }
}
