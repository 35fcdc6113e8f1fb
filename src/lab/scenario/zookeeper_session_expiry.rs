//! The frozen holder again. ZooKeeper has no lease, but a session that falls silent ends the same.

use super::{
    frozen_holder, invariant,
    outline::{Scenario, Story},
    parts,
    variant::Seller,
};
use crate::shop::Server;

pub static SCENARIO: Scenario = Scenario {
    name: "zookeeper-session-expiry",
    broken: "A paused holder loses its node and carries on",
    fixed_by: "fencing",
    invariant: invariant::NO_OVERSELL,
    lesson: "ZooKeeper always knows who holds the lock, but a paused holder cannot hear that its \
             session has ended. A better lock server does not replace the fence.",
    needs: &[Server::ZooKeeper],
    story: Story::Sale {
        tickets: 1,
        broken: parts::ZOOKEEPER_LOCK,
        fixed: Seller::Strategy("zookeeper"),
        tell: |play| {
            Box::pin(frozen_holder::story(
                play,
                "A's session expires, and ZooKeeper deletes its node",
            ))
        },
    },
};
