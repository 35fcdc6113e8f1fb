//! The ways in which the business rules say no.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("not enough tickets: {remaining} remaining")]
    SoldOut { remaining: i64 },
    #[error("quantity: the limit is {limit} per buyer, and this buyer has {has}")]
    BuyerLimit { limit: i64, has: i64 },
    #[error("Idempotency-Key: this buyer used the key with another quantity or on the other route")]
    KeyMismatch,
    #[error("the hold expired, and its tickets went back on sale")]
    HoldExpired,
    #[error("the order was cancelled")]
    OrderCancelled,
    #[error("capacity: {taken} tickets are sold or held already")]
    CapacityTooLow { taken: i64 },
    #[error("this event has no order with this id")]
    NoSuchOrder,
}

impl Refusal {
    /// The stable name in the API and the metrics.
    pub fn code(&self) -> &'static str {
        match self {
            Self::SoldOut { .. } => "sold_out",
            Self::BuyerLimit { .. } => "buyer_limit",
            Self::KeyMismatch => "idempotency_mismatch",
            Self::HoldExpired => "hold_expired",
            Self::OrderCancelled => "order_cancelled",
            Self::CapacityTooLow { .. } => "capacity_too_low",
            Self::NoSuchOrder => "not_found",
        }
    }
}
