//! What confirming or cancelling does to an order.
//!
//! ```text
//! held --confirm--> confirmed --cancel--> cancelled
//!   |----cancel---------------------------> cancelled
//!   '----time runs out--------------------> expired
//! ```

use chrono::{DateTime, Utc};

use super::{Order, Refusal, Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Confirm,
    Cancel,
}

/// Moves the order on. Doing the same again changes nothing. An overdue hold expires here, even
/// if the action is refused, so the outcome never depends on when the expiry job last ran.
pub fn settle(order: &mut Order, action: Action, now: DateTime<Utc>) -> Result<(), Refusal> {
    if order.status == Status::Held && order.expires_at.is_some_and(|expiry| expiry <= now) {
        order.status = Status::Expired;
    }
    order.status = match (action, order.status) {
        (Action::Confirm, Status::Held | Status::Confirmed) => Status::Confirmed,
        (Action::Confirm, Status::Cancelled) => return Err(Refusal::OrderCancelled),
        (Action::Confirm, Status::Expired) => return Err(Refusal::HoldExpired),
        (Action::Cancel, Status::Expired) => Status::Expired,
        (Action::Cancel, _) => Status::Cancelled,
    };
    Ok(())
}
