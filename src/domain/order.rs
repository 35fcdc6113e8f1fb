//! What a buyer asks for, and the order that comes of it.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Purchase,
    Hold,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub event_id: Uuid,
    /// From [`super::order_id`], so a request that is sent again with its key has the same one.
    pub order_id: Uuid,
    pub kind: Kind,
    pub buyer: Arc<str>,
    pub quantity: i64,
    pub idempotency_key: Option<Arc<str>>,
    /// A strategy for this request alone, in place of the event's. Only the lab sets it.
    pub strategy: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub id: Uuid,
    pub event_id: Uuid,
    #[schema(value_type = String)]
    pub buyer: Arc<str>,
    pub quantity: i64,
    pub status: Status,
    pub created_at: DateTime<Utc>,
    /// When the hold runs or ran out. Null for a purchase, and once a hold is confirmed.
    #[schema(required)]
    pub expires_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub idempotency_key: Option<Arc<str>>,
}

impl Order {
    /// How the order began. Stored orders keep `expires_at` whatever becomes of them.
    pub fn kind(&self) -> Kind {
        match self.expires_at {
            Some(_) => Kind::Hold,
            None => Kind::Purchase,
        }
    }

    /// Whether this order is what the very same request made.
    pub fn answers(&self, request: &Request) -> bool {
        (&self.buyer, &self.idempotency_key, self.kind(), self.quantity)
            == (&request.buyer, &request.idempotency_key, request.kind, request.quantity)
    }

    /// The order as clients see it: a confirmed one has no expiry.
    pub fn shown(self) -> Self {
        let expires_at = self.expires_at.filter(|_| self.status != Status::Confirmed);
        Self { expires_at, ..self }
    }
}
