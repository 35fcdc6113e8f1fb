//! What the buyers asked and were told, and when. Times count from the creation of the events.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};
use serde::Deserialize;
use uuid::Uuid;

use super::{goods::Tickets, stored::Shown};

#[derive(Default)]
pub struct History {
    /// When the crowd set off.
    pub released: Duration,
    pub buyers: usize,
    /// By event, and then by buyer.
    pub exchanges: Vec<Exchange>,
    /// For each visit, from when it was due until its last answer.
    pub latencies: Vec<Duration>,
    /// The `X-Instance` values seen, which also counts the instances behind a balancer.
    pub instances: BTreeSet<String>,
    /// How many buyers of one event each instance lets into a one-at-a-time strategy, by its name.
    pub admitted: BTreeMap<String, usize>,
    /// Whether the sale was stopped while buyers were still to come.
    pub stopped: bool,
    pub retries: u64,
    pub fence_refusals: u64,
    /// Requests that got a 5xx or no answer, and were sent again.
    pub failed_requests: u64,
    /// Those of them that may have taken effect.
    pub unknown_outcomes: u64,
    /// What the latest of them was told.
    pub last_failure: Option<String>,
}

/// One request, sent as often as it took to get a clear answer.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub event: usize,
    pub buyer: Arc<str>,
    pub request: Request,
    pub first_sent: Duration,
    /// The sending that was answered.
    pub sent: Duration,
    pub answered: Duration,
    /// An earlier sending had an unknown outcome, and so may take effect at any later time.
    pub was_in_doubt: bool,
    pub told: Told,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// `key` numbers the buyer's idempotency keys.
    Place {
        route: Route,
        key: u8,
        tickets: Tickets,
    },
    FollowUp(Uuid, FollowUp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Purchases,
    Holds,
    Waitlist,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FollowUp {
    Confirm { revive: bool },
    Cancel { only_if_held: bool },
    Keep(Tickets),
    Extend(DateTime<Utc>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Told {
    Order {
        order: Shown,
        replayed: bool,
    },
    Refused(Box<Refused>),
    /// No clear answer ever came.
    Nothing,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Refused {
    pub code: String,
    pub r#type: Option<String>,
    #[serde(default)]
    pub seats: Vec<String>,
}

impl Exchange {
    /// The number of its idempotency key, if it asked for a new order.
    pub fn key(&self) -> Option<u8> {
        match self.request {
            Request::Place { key, .. } => Some(key),
            Request::FollowUp(..) => None,
        }
    }

    pub fn order(&self) -> Option<&Shown> {
        match &self.told {
            Told::Order { order, .. } => Some(order),
            _ => None,
        }
    }

    /// Whether it was told that it had just made an order.
    pub fn placed(&self) -> bool {
        self.key().is_some() && matches!(self.told, Told::Order { replayed: false, .. })
    }
}

impl std::fmt::Display for Exchange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let request = match &self.request {
            Request::Place { tickets, .. } => format!("for {tickets}"),
            Request::FollowUp(id, FollowUp::Confirm { .. }) => format!("to confirm order {id}"),
            Request::FollowUp(id, FollowUp::Cancel { .. }) => format!("to cancel order {id}"),
            Request::FollowUp(id, _) => format!("to change order {id}"),
        };
        let told = match &self.told {
            Told::Order { order, replayed: true } => format!("in a replay that {order}"),
            Told::Order { order, .. } => format!("that {order}"),
            Told::Refused(refused) => refused.code.clone(),
            Told::Nothing => "nothing".into(),
        };
        let Self { buyer, sent, answered, .. } = self;
        write!(f, "{buyer} asked {request} at {sent:.1?}, and at {answered:.1?} was told {told}")
    }
}
