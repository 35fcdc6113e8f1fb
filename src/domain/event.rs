//! An event: its settings and its counters.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// The strategy under which [`super::apply`] takes the tickets itself.
pub const ENGINE: &str = "batch";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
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
    /// Orders on the waiting list.
    pub waiting: i64,
    pub strategy: String,
    #[schema(required)]
    pub max_per_buyer: Option<i64>,
    pub hold_seconds: i64,
    #[serde(flatten)]
    #[schema(inline)]
    pub window: Window,
    pub types: Vec<TicketType>,
    /// Advances with every change to the stock or the settings.
    pub version: i64,
    /// The latest fencing token.
    pub fence: i64,
    /// A fingerprint of the settings, which a write sends along to prove that it knew them.
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub terms: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TicketType {
    #[schema(value_type = String)]
    pub name: Arc<str>,
    /// Null if only the event's capacity limits it.
    #[schema(required)]
    pub capacity: Option<i64>,
    /// Whether its tickets are numbered seats.
    pub seated: bool,
    #[serde(flatten)]
    #[schema(inline)]
    pub window: Window,
    pub sold: i64,
    pub held: i64,
    /// How many can still be bought, within the type's capacity and the event's.
    #[serde(default)]
    pub remaining: i64,
}

/// When new orders are taken, by the database's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Window {
    #[schema(required)]
    pub opens_at: Option<DateTime<Utc>>,
    #[schema(required)]
    pub closes_at: Option<DateTime<Utc>>,
}

impl Window {
    pub fn has_closed(self, now: DateTime<Utc>) -> bool {
        self.closes_at.is_some_and(|closes_at| closes_at <= now)
    }

    pub fn is_open(self, now: DateTime<Utc>) -> bool {
        self.opens_at.is_none_or(|opens_at| opens_at <= now) && !self.has_closed(now)
    }

    /// The time in which both are open.
    pub fn and(self, other: Self) -> Self {
        let closes_at = self.closes_at.into_iter().chain(other.closes_at).min();
        Self { opens_at: self.opens_at.max(other.opens_at), closes_at }
    }
}

impl Event {
    /// The same as `remaining`, unless an unsafe strategy has corrupted that.
    pub fn available(&self) -> i64 {
        self.remaining.min(self.capacity - self.sold - self.held).max(0)
    }

    pub fn available_of(&self, kind: &TicketType) -> i64 {
        let own = kind.capacity.map_or(i64::MAX, |capacity| capacity - kind.sold - kind.held);
        own.clamp(0, self.available())
    }

    pub fn ticket_type(&self, name: &str) -> Option<&TicketType> {
        self.types.iter().find(|kind| &*kind.name == name)
    }

    pub fn is_seated(&self) -> bool {
        self.types.iter().any(|kind| kind.seated)
    }

    /// What the event has that the one-at-a-time strategies cannot sell.
    pub fn needs_engine_for(&self) -> Option<&'static str> {
        let features = [
            (!self.types.is_empty(), "ticket types"),
            (self.window != Window::default(), "a sale window"),
            (self.waiting > 0, "a waiting list"),
        ];
        features.into_iter().find(|(has, _)| *has).map(|(_, feature)| feature)
    }

    /// The event as clients see it.
    pub fn shown(mut self) -> Self {
        for index in 0..self.types.len() {
            self.types[index].remaining = self.available_of(&self.types[index]);
        }
        self
    }
}
