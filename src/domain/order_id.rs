//! An order's id is made from who asked for it:
//!
//! ```text
//! | hash of event and buyer | hash of event, buyer and idempotency key |
//! ```
//!
//! So the primary key alone finds an order by id, finds the order of a request that is sent again,
//! keeps a buyer's orders side by side, and forbids two orders for one key. Each index that an
//! order does not have to enter is worth about a tenth of a sale's cost.
//!
//! Stored orders depend on this function. It can only change together with a migration.

use std::ops::RangeInclusive;

use sha2::{Digest, Sha256};
use uuid::{Builder, Uuid};

/// With no key, the second half is random.
pub fn order_id(event_id: Uuid, buyer: &str, idempotency_key: Option<&str>) -> Uuid {
    let buyer = Sha256::new().chain_update(event_id).chain_update(buyer).finalize();
    let mut id: [u8; 16] = match idempotency_key {
        Some(key) => {
            let request = Sha256::new().chain_update(buyer).chain_update(key).finalize();
            std::array::from_fn(|index| request[index])
        }
        None => rand::random(),
    };
    id[..8].copy_from_slice(&buyer[..8]);
    Builder::from_custom_bytes(id).into_uuid()
}

/// The first half of an order's id, which stands for its buyer when tickets are counted against a
/// limit. It has 60 bits of the hash, so two buyers of an event do not share one in practice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BuyerId(pub u64);

impl BuyerId {
    pub fn of(order_id: Uuid) -> Self {
        Self(order_id.as_u64_pair().0)
    }
}

/// The ids among which all orders of this order's buyer lie.
pub fn buyers_ids(order_id: Uuid) -> RangeInclusive<Uuid> {
    let BuyerId(buyer) = BuyerId::of(order_id);
    Uuid::from_u64_pair(buyer, 0)..=Uuid::from_u64_pair(buyer, u64::MAX)
}
