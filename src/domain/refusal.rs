//! The ways in which the business rules say no.

use std::sync::Arc;

use super::event::{ENGINE, Window};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("not enough tickets{}: {remaining} remaining", of_type(.ticket_type))]
    SoldOut { remaining: i64, ticket_type: Option<Arc<str>> },
    #[error("quantity: the limit is {limit} per buyer, and this buyer has {}", at_most(.has, .limit))]
    BuyerLimit { limit: i64, has: i64 },
    #[error("tickets{} are not on sale now: {}", of_type(.ticket_type), times(.window))]
    NotOnSale { window: Window, ticket_type: Option<Arc<str>> },
    #[error("these seats are taken: {}", .seats.join(", "))]
    SeatTaken { seats: Vec<Arc<str>> },
    #[error("no {quantity} seats of the type {ticket_type:?} are side by side; `apart` takes any")]
    NotTogether { quantity: i64, ticket_type: Arc<str> },
    #[error("Idempotency-Key: this key was used for another request")]
    KeyMismatch,
    #[error("the hold expired, and its tickets went back on sale")]
    HoldExpired,
    #[error("the order was cancelled")]
    OrderCancelled,
    #[error("the order is confirmed, and no longer a hold")]
    OrderConfirmed,
    #[error("the order is on the waiting list, and has no tickets yet")]
    OrderWaiting,
    /// Says what is in the way.
    #[error("{0}")]
    CapacityTooLow(String),
    #[error("{taken} tickets are sold or held; cancel their orders first")]
    EventInUse { taken: i64 },
    #[error("strategy: only `{ENGINE}` can sell with {0}")]
    NeedsEngine(&'static str),
    /// The request is well formed, and does not fit this event or order. Names the field.
    #[error("{0}")]
    Invalid(String),
    #[error("this event has no order with this id")]
    NoSuchOrder,
}

impl Refusal {
    /// The stable name in the API and the metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::SoldOut { .. } => "sold_out",
            Self::BuyerLimit { .. } => "buyer_limit",
            Self::NotOnSale { .. } => "not_on_sale",
            Self::SeatTaken { .. } => "seat_taken",
            Self::NotTogether { .. } => "not_together",
            Self::KeyMismatch => "idempotency_mismatch",
            Self::HoldExpired => "hold_expired",
            Self::OrderCancelled => "order_cancelled",
            Self::OrderConfirmed => "order_confirmed",
            Self::OrderWaiting => "order_waiting",
            Self::CapacityTooLow(_) => "capacity_too_low",
            Self::EventInUse { .. } => "event_in_use",
            Self::NeedsEngine(_) => "strategy_unavailable",
            Self::Invalid(_) => "invalid_request",
            Self::NoSuchOrder => "not_found",
        }
    }

    /// Whether it rests on tickets being taken, so that an overdue hold could be its cause.
    pub fn is_for_want_of_tickets(&self) -> bool {
        matches!(
            self,
            Self::SoldOut { .. }
                | Self::BuyerLimit { .. }
                | Self::SeatTaken { .. }
                | Self::NotTogether { .. }
                | Self::CapacityTooLow(_)
                | Self::EventInUse { .. }
        )
    }
}

fn of_type(name: &Option<Arc<str>>) -> String {
    name.as_ref().map(|name| format!(" of the type {name:?}")).unwrap_or_default()
}

/// Counting a buyer's tickets may stop once it is past the limit.
fn at_most(has: &i64, limit: &i64) -> String {
    if has > limit { "more than that".into() } else { has.to_string() }
}

fn times(window: &Window) -> String {
    let ends = [("opens", window.opens_at), ("closes", window.closes_at)];
    let ends = ends.iter().filter_map(|(verb, time)| Some(format!("{verb} at {:?}", (*time)?)));
    format!("the sale {}", ends.collect::<Vec<_>>().join(" and "))
}
