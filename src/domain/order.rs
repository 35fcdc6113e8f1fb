//! An order, and the statuses that it goes through.
//!
//! ```text
//! waiting --offer--> held --confirm--> confirmed
//!                      '--time runs out--> expired --revive--> confirmed
//! ```
//!
//! A waiting, held or confirmed order can be cancelled, and that is for good.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::goods::{Goods, Item};

/// How an order began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Purchase,
    Hold,
    Waitlist,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Waiting,
    Held,
    Confirmed,
    Cancelled,
    Expired,
}

impl Status {
    /// Whether an order in this status keeps its tickets off sale.
    pub fn has_tickets(self) -> bool {
        matches!(self, Self::Held | Self::Confirmed)
    }

    pub fn counts_toward_limit(self) -> bool {
        self.has_tickets() || self == Self::Waiting
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub id: Uuid,
    pub event_id: Uuid,
    #[schema(value_type = String)]
    pub buyer: Arc<str>,
    /// The total of its tickets.
    pub quantity: i64,
    /// Left out for an event without types.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Item>,
    pub status: Status,
    /// While it waits: 1 for the oldest waiting order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<i64>,
    pub created_at: DateTime<Utc>,
    /// When the hold runs or ran out. Null for a purchase, and once a hold is confirmed.
    #[schema(required)]
    pub expires_at: Option<DateTime<Utc>>,
    #[schema(required)]
    pub confirmed_at: Option<DateTime<Utc>>,
    /// When it was cancelled or expired.
    #[schema(required)]
    pub ended_at: Option<DateTime<Utc>>,

    #[serde(skip_serializing)]
    #[schema(ignore, value_type = Option<String>)]
    pub idempotency_key: Option<Arc<str>>,
    /// What its request asked for, if the order is for something else by now.
    #[serde(skip_serializing)]
    #[schema(ignore, value_type = Option<String>)]
    pub asked: Option<Box<Goods>>,
    /// Its number on the waiting list, if it came that way.
    #[serde(skip_serializing)]
    #[schema(ignore)]
    pub place: Option<i64>,
    /// How often it has changed. A change is written only if this is still what it rested on.
    #[serde(default, skip_serializing)]
    #[schema(ignore)]
    pub edits: i32,
}

impl Order {
    /// Stored orders keep `place` and `expires_at` whatever becomes of them.
    pub fn kind(&self) -> Kind {
        match (self.place, self.expires_at) {
            (Some(_), _) => Kind::Waitlist,
            (None, Some(_)) => Kind::Hold,
            (None, None) => Kind::Purchase,
        }
    }

    pub fn goods(&self) -> Goods {
        Goods { quantity: self.quantity, items: self.items.clone() }
    }

    /// The order for other goods. It remembers those of its request, so that the key still replays.
    pub fn with_goods(self, goods: Goods) -> Self {
        let was = self.goods();
        let asked = self.asked.or_else(|| (was != goods).then(|| Box::new(was)));
        Self { quantity: goods.quantity, items: goods.items, asked, ..self }
    }

    pub fn seats(&self) -> impl Iterator<Item = &Arc<str>> {
        self.items.iter().flat_map(|item| &item.seats)
    }

    pub fn is_overdue(&self, now: DateTime<Utc>) -> bool {
        self.status == Status::Held && self.expires_at.is_some_and(|expiry| expiry <= now)
    }

    /// For a new order. Postgres's clock decides when it and its hold began.
    pub fn begin_at(&mut self, at: DateTime<Utc>) {
        self.expires_at = self.expires_at.map(|expiry| at + (expiry - self.created_at));
        self.created_at = at;
    }

    /// The order as clients see it: a confirmed one has no expiry, and a purchase was confirmed as
    /// it was made.
    pub fn shown(self) -> Self {
        let purchased_at = (self.kind() == Kind::Purchase).then_some(self.created_at);
        Self {
            expires_at: self.expires_at.filter(|_| self.status != Status::Confirmed),
            confirmed_at: self.confirmed_at.or(purchased_at),
            ..self
        }
    }
}
