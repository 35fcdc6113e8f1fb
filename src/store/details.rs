//! The parts of a change that a plain purchase does not have. They travel, and are kept in the feed,
//! as one JSON value. Stored feeds depend on these names.

use std::{borrow::Cow, sync::Arc};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::domain::{Change, Goods, Item};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub items: Cow<'a, [Item]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<Cow<'a, Goods>>,
    /// The seats that came free.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<Arc<str>>,
    /// Not for a new hold, whose end Postgres sets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<i64>,
}

impl<'a> Details<'a> {
    pub fn of(change: &'a Change) -> Option<Self> {
        let order = &change.order;
        let details = Self {
            items: Cow::Borrowed(&order.items),
            asked: order.asked.as_deref().map(Cow::Borrowed),
            released: change.released().into_iter().cloned().collect(),
            expires_at: order.expires_at.filter(|_| change.before.is_some()),
            confirmed_at: order.confirmed_at,
            ended_at: order.ended_at,
            place: order.place,
            position: order.position,
        };
        Some(details).filter(|details| *details != Self::default())
    }
}
