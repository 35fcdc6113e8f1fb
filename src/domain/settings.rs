//! An event's settings as users send them, checked as far as they can be without its books.

use std::{collections::HashSet, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_with::rust::{double_option, unwrap_or_skip};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    event::{ENGINE, Event, TicketType, Window},
    input::{Capacity, Count, HoldSeconds, Quantity, Text, Time},
    refusal::Refusal,
    seating::{Row, Seating},
};

const MAX_TYPES: usize = 100;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"name": "Spring concert", "capacity": 100, "max_per_buyer": 4}))]
pub struct NewEvent {
    #[schema(value_type = String, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$")]
    pub name: Text,
    #[schema(value_type = i64, minimum = 0, maximum = 1_000_000_000)]
    pub capacity: Capacity,
    /// A name from `GET /strategies`. The default is `batch`.
    pub strategy: Option<String>,
    /// How many tickets one buyer may have or wait for. The default is no limit.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 1_000_000_000)]
    pub max_per_buyer: Option<Quantity>,
    /// How long a hold lasts. The default is 600.
    #[schema(value_type = Option<i64>, minimum = 1, maximum = 2_592_000)]
    pub hold_seconds: Option<HoldSeconds>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub opens_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub closes_at: Option<Time>,
    #[schema(value_type = Option<Vec<TypeSettings>>, max_items = 100)]
    pub types: Option<Types>,
}

impl NewEvent {
    pub fn to_event(&self, id: Uuid) -> Result<Event, Refusal> {
        checked(Event {
            id,
            name: self.name.to_string(),
            capacity: self.capacity.get(),
            remaining: self.capacity.get(),
            strategy: self.strategy.clone().unwrap_or_else(|| ENGINE.into()),
            max_per_buyer: self.max_per_buyer.map(Count::get),
            hold_seconds: self.hold_seconds.map_or(600, Count::get),
            window: window(self.opens_at, self.closes_at),
            types: self.types.iter().flat_map(Types::unsold).collect(),
            ..Event::default()
        })
    }
}

/// Fields that are left out stay as they are.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({}))]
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
    /// Null opens the sale at once.
    #[serde(default, deserialize_with = "double_option::deserialize")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub opens_at: Option<Option<Time>>,
    /// Null keeps the sale open.
    #[serde(default, deserialize_with = "double_option::deserialize")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub closes_at: Option<Option<Time>>,
    /// The whole list, with every type's rows. It replaces the one there is.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = Vec<TypeSettings>, max_items = 100)]
    pub types: Option<Types>,
}

impl EventChange {
    /// Whether it could put tickets on sale that are not now.
    pub fn affects_stock(&self) -> bool {
        self.capacity.is_some() || self.closes_at.is_some() || self.types.is_some()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TypeSettings {
    #[schema(value_type = String, min_length = 1, max_length = 255, example = "stalls")]
    pub name: Text,
    /// The default is the number of its seats, or without rows no limit of its own.
    #[schema(value_type = Option<i64>, minimum = 0, maximum = 1_000_000_000)]
    pub capacity: Option<Capacity>,
    /// The best row first.
    #[schema(min_items = 1)]
    pub rows: Option<Vec<Row>>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub opens_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub closes_at: Option<Time>,
}

impl TypeSettings {
    fn seats(&self) -> Option<i64> {
        self.rows.as_ref().map(|rows| rows.iter().map(|row| row.seats.get()).sum())
    }
}

/// An event's types, with the seating that their rows make.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Vec<TypeSettings>")]
pub struct Types {
    pub settings: Arc<[TypeSettings]>,
    #[serde(skip)]
    pub seating: Arc<Seating>,
}

impl Types {
    /// The types with nothing sold.
    pub fn unsold(&self) -> impl Iterator<Item = TicketType> {
        self.settings.iter().map(|kind| TicketType {
            name: kind.name.clone().into_inner(),
            capacity: kind.seats().or(kind.capacity.map(Count::get)),
            seated: kind.rows.is_some(),
            window: window(kind.opens_at, kind.closes_at),
            sold: 0,
            held: 0,
            remaining: 0,
        })
    }
}

impl TryFrom<Vec<TypeSettings>> for Types {
    type Error = String;

    fn try_from(settings: Vec<TypeSettings>) -> Result<Self, String> {
        if settings.len() > MAX_TYPES {
            return Err(format!("an event has at most {MAX_TYPES} types, not {}", settings.len()));
        }
        let mut names = HashSet::new();
        for kind in &settings {
            let cause = match (kind.seats(), kind.capacity.map(Count::get)) {
                _ if !names.insert(&*kind.name) => "is listed twice".into(),
                (Some(0), _) => "has an empty list of rows".into(),
                (Some(seats), Some(capacity)) if seats != capacity => {
                    format!("has {seats} seats, so its capacity cannot be {capacity}")
                }
                _ if is_backwards(window(kind.opens_at, kind.closes_at)) => {
                    "has a closes_at that is not after its opens_at".into()
                }
                _ => continue,
            };
            return Err(format!("the type {:?} {cause}", &*kind.name));
        }
        let rows = settings.iter().map(|kind| (&*kind.name, kind.rows.as_deref().unwrap_or(&[])));
        Ok(Self { seating: Arc::new(Seating::new(rows)?), settings: settings.into() })
    }
}

/// The event, if its settings go together.
pub(super) fn checked(event: Event) -> Result<Event, Refusal> {
    match event.needs_engine_for() {
        Some(feature) if event.strategy != ENGINE => Err(Refusal::NeedsEngine(feature)),
        _ if is_backwards(event.window) => {
            Err(Refusal::Invalid("closes_at: must be after opens_at".into()))
        }
        _ => Ok(event),
    }
}

fn window(opens_at: Option<Time>, closes_at: Option<Time>) -> Window {
    Window { opens_at: opens_at.map(Time::get), closes_at: closes_at.map(Time::get) }
}

fn is_backwards(window: Window) -> bool {
    window.opens_at.is_some_and(|opens_at| window.has_closed(opens_at))
}
