//! The classic locking failures, replayed step by step on real servers: broken, then fixed.
//!
//! Each scenario is one file with the broken code and its story. The same story is played on both
//! variants. To add one, write its file and list it in [`ALL`].

mod basket_deadlock;
mod check_then_decrement;
mod check_then_delete;
mod constraint_too_weak;
mod crash_without_expiry;
mod double_booked_seat;
mod duplicate_job;
mod feed_gap;
mod fence_at_write_only;
mod freed_ticket_sniped;
mod frozen_holder;
mod lease_too_short;
mod lost_update;
mod mutex_two_instances;
mod redis_failover;
mod redlock_restart;
mod replay_before_replication;
mod retry_after_timeout;
mod self_deadlock;
mod shared_capacity_write_skew;
mod skip_locked_false_sellout;
mod unlock_before_commit;
mod wrong_owner_delete;
mod zookeeper_session_expiry;

mod client;
mod invariant;
mod outline;
mod parts;
mod play;
mod sandbox;
mod session;
mod variant;

use anyhow::Context;
use serde::Serialize;

use self::{
    invariant::Finding,
    outline::{Played, Story},
    play::{LeaseEndedEarly, Play, SHORT_LEASE},
    sandbox::Sandbox,
    variant::Seller,
};
pub use self::{invariant::explained, outline::Scenario, variant::Variant};
use super::{
    cluster::Cluster,
    moment::{Moment, mark_harm},
};
use crate::{domain::by_name, strategy::SellFn};

/// In the order of the course.
pub static ALL: &[&Scenario] = &[
    &check_then_decrement::SCENARIO,
    &lost_update::SCENARIO,
    &constraint_too_weak::SCENARIO,
    &mutex_two_instances::SCENARIO,
    &unlock_before_commit::SCENARIO,
    &crash_without_expiry::SCENARIO,
    &wrong_owner_delete::SCENARIO,
    &check_then_delete::SCENARIO,
    &lease_too_short::SCENARIO,
    &frozen_holder::SCENARIO,
    &fence_at_write_only::SCENARIO,
    &redis_failover::SCENARIO,
    &redlock_restart::SCENARIO,
    &zookeeper_session_expiry::SCENARIO,
    &self_deadlock::SCENARIO,
    &duplicate_job::SCENARIO,
    &retry_after_timeout::SCENARIO,
    &replay_before_replication::SCENARIO,
    &double_booked_seat::SCENARIO,
    &shared_capacity_write_skew::SCENARIO,
    &basket_deadlock::SCENARIO,
    &skip_locked_false_sellout::SCENARIO,
    &freed_ticket_sniped::SCENARIO,
    &feed_gap::SCENARIO,
];

/// One variant of one scenario, as it was played.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub name: &'static str,
    pub variant: Variant,
    pub violated: bool,
    pub invariant: &'static str,
    /// What the servers showed.
    pub evidence: String,
    pub lesson: &'static str,
    pub actors: Vec<String>,
    pub steps: Vec<Moment>,
}

impl Run {
    /// Broken code breaks the invariant, and fixed code does not.
    pub fn went_as_promised(&self) -> bool {
        self.violated == (self.variant == Variant::Broken)
    }
}

/// Finds a scenario, also as people type it: `Lost_Update` is `lost-update`.
pub fn find(name: &str) -> Result<&'static Scenario, String> {
    by_name::find("scenario", ALL, |scenario| scenario.name, name)
}

/// The lab's own code behind a name such as `lost-update/broken`, for an instance to run.
pub fn find_seller(name: &str) -> Option<SellFn> {
    let (scenario, variant) = name.split_once('/')?;
    let Story::Sale { broken, fixed, .. } = find(scenario).ok()?.story else { return None };
    match (variant, broken, fixed) {
        ("broken", Seller::Lab(_, sell), _) | ("fixed", _, Seller::Lab(_, sell)) => Some(sell),
        _ => None,
    }
}

/// Plays one variant. Of the cluster it uses only Postgres and ZooKeeper, and harms neither: the
/// instances, and every server that a story stops, are its own.
pub async fn run(
    cluster: &Cluster,
    scenario: &'static Scenario,
    variant: Variant,
) -> anyhow::Result<Run> {
    let Scenario { name, invariant, lesson, .. } = *scenario;
    // A story that lost a lease too early has no verdict yet, and gets one more try.
    let played = match play_once(cluster, scenario, variant, SHORT_LEASE).await {
        Err(error) if error.is::<LeaseEndedEarly>() => {
            play_once(cluster, scenario, variant, SHORT_LEASE * 6).await
        }
        played => played,
    };
    let (Finding { violated, evidence, damage, cause }, mut steps) =
        played.with_context(|| format!("cannot play `{name}`, {variant}"))?;
    if violated {
        mark_harm(&mut steps, cause, damage);
    }
    let actors = super::timeline::actors(&steps);
    Ok(Run { name, variant, violated, invariant, evidence, lesson, actors, steps })
}

async fn play_once(
    cluster: &Cluster,
    scenario: &'static Scenario,
    variant: Variant,
    short_lease: std::time::Duration,
) -> anyhow::Result<Played> {
    match scenario.story {
        Story::Sale { tickets, broken, fixed, tell } => {
            let (title, seller) = ((scenario.name, variant), variant.choose(broken, fixed));
            let mut play = Play::open(cluster, title, seller, tickets, short_lease).await?;
            Ok((tell(&mut play).await?, play.stage.moments))
        }
        Story::Sql { tables, figures, tell } => {
            let mut sandbox =
                Sandbox::open(&cluster.postgres.url, variant, tables, figures).await?;
            let finding = tell(&mut sandbox).await;
            let moments = sandbox.close().await;
            Ok((finding?, moments?))
        }
        Story::OwnServers(tell) => tell(&cluster.plan, variant).await,
    }
}
