//! Confirming and cancelling, in batches. The events' rows are locked first, whatever strategy
//! they sell by, so that an order's tickets move exactly once.

use std::collections::HashMap;

use uuid::Uuid;

use crate::{
    domain::{Action, Order, Refusal, Status, settle},
    fault::Fault,
    lanes::{Lane, Replies, Work},
    store::{
        Db,
        orders::{self, Found},
    },
};

pub struct Settlement {
    pub event_id: Uuid,
    pub order_id: Uuid,
    pub action: Action,
}

pub struct Settlements;

impl Work for Settlements {
    type Request = Settlement;
    type Reply = Result<Order, Refusal>;
    const FIRST_LANE: Lane = Lane::Locking;

    async fn run(
        &self,
        mut db: Db,
        groups: &[&[&Settlement]],
    ) -> Result<Replies<Self::Reply>, Fault> {
        let ids: Vec<(Uuid, Uuid)> =
            groups.iter().copied().flatten().map(|s| (s.event_id, s.order_id)).collect();

        // Each order with the status that it had.
        let mut found: HashMap<(Uuid, Uuid), (Status, Found)> =
            (orders::find(&mut db, &ids).await?.into_iter())
                .map(|found| ((found.order.event_id, found.order.id), (found.order.status, found)))
                .collect();

        let mut reply = |asked: &Settlement| {
            let (_, Found { order, now }) =
                found.get_mut(&(asked.event_id, asked.order_id)).ok_or(Refusal::NoSuchOrder)?;
            settle(order, asked.action, *now).map(|()| order.clone())
        };
        let replies = groups
            .iter()
            .map(|group| Some(group.iter().map(|asked| Ok(reply(asked))).collect()))
            .collect();

        let moves: Vec<(Status, &Order)> = found
            .values()
            .map(|(was, found)| (*was, &found.order))
            .filter(|(was, order)| *was != order.status)
            .collect();
        if moves.is_empty() {
            db.rollback().await?;
        } else {
            orders::store_statuses(&mut db, &moves).await?;
            db.commit().await?;
        }
        Ok(replies)
    }
}
