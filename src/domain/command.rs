//! Everything that can be asked of an event, and the answers.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    event::Event,
    goods::Goods,
    order::{Kind, Order},
    order_id::order_id,
    refusal::Refusal,
    settings::EventChange,
};

#[derive(Clone, Debug)]
pub enum Command {
    Place(Arc<Request>),
    FollowUp { order_id: Uuid, action: Action },
    Configure(Box<EventChange>),
    Delete,
}

impl Command {
    /// Whether sending it twice does its work once.
    pub fn can_be_repeated(&self) -> bool {
        !matches!(self, Self::Place(request) if request.idempotency_key.is_none())
    }

    pub fn order_id(&self) -> Option<Uuid> {
        match self {
            Self::Place(request) => Some(request.order_id),
            Self::FollowUp { order_id, .. } => Some(*order_id),
            Self::Configure(_) | Self::Delete => None,
        }
    }
}

/// A purchase, a hold, or a place on the waiting list.
#[derive(Clone, Debug)]
pub struct Request {
    pub event_id: Uuid,
    /// A request that is sent again with its key has the same one.
    pub order_id: Uuid,
    pub kind: Kind,
    pub buyer: Arc<str>,
    pub goods: Goods,
    pub idempotency_key: Option<Arc<str>>,
    /// A strategy for this request alone, in place of the event's. Only the lab sets it.
    pub strategy: Option<&'static str>,
}

impl Request {
    pub fn new(
        event_id: Uuid,
        kind: Kind,
        buyer: Arc<str>,
        goods: Goods,
        idempotency_key: Option<Arc<str>>,
    ) -> Self {
        let order_id = order_id(event_id, &buyer, idempotency_key.as_deref());
        Self { event_id, order_id, kind, buyer, goods, idempotency_key, strategy: None }
    }

    /// The strategy that must sell it: its own if it names one, else the event's.
    pub fn strategy<'a>(&self, event: &'a Event) -> &'a str {
        self.strategy.unwrap_or(&event.strategy)
    }
}

/// What can be done to an order. Doing the same again changes nothing.
#[derive(Clone, Debug)]
pub enum Action {
    /// With `revive`, an expired hold takes the same tickets again if it can.
    Confirm {
        revive: bool,
    },
    Cancel {
        only_if_held: bool,
    },
    Amend(Amendment),
    /// Does nothing unless the hold is overdue.
    Expire,
}

#[derive(Clone, Debug)]
pub struct Amendment {
    pub keep: Option<Goods>,
    pub expires_at: Option<DateTime<Utc>>,
}

/// Its orders are boxed, because it is moved many times on its way to the caller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Placed(Box<Order>),
    Replayed(Box<Order>),
    /// The order after a follow-up.
    Done(Box<Order>),
    Configured(Box<Event>),
    Deleted,
    Refused(Refusal),
    /// The rules allow the order, and it is for a one-at-a-time strategy to take the tickets.
    Allowed,
}
