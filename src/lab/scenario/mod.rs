//! The classic locking failures, replayed step by step on real servers: broken, then fixed.
//!
//! Each scenario is one file with the broken code and its story. The same story is played on both
//! variants. To add one, write its file and list it in [`ALL`].

mod check_then_decrement;
mod check_then_delete;
mod crash_without_expiry;
mod duplicate_job;
mod fence_at_write_only;
mod frozen_holder;
mod lease_too_short;
mod lost_update;
mod mutex_two_instances;
mod redis_failover;
mod redlock_restart;
mod retry_after_timeout;
mod self_deadlock;
mod unlock_before_commit;
mod wrong_owner_delete;
mod zookeeper_session_expiry;

mod invariant;
mod parts;
mod play;

use anyhow::Context;
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{cluster::Cluster, stage::Moment};
use crate::{
    backends::{LockKind, Server},
    by_name,
    strategy::SellFn,
};
use invariant::Finding;
use play::{LeaseEndedEarly, Play};

/// In the order of the course.
pub static ALL: &[&Scenario] = &[
    &check_then_decrement::SCENARIO,
    &lost_update::SCENARIO,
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
];

pub struct Scenario {
    pub name: &'static str,
    pub broken: &'static str,
    pub fixed_by: &'static str,
    /// The one promise that the broken variant breaks and the fixed one keeps.
    pub invariant: &'static str,
    pub lesson: &'static str,
    pub needs: &'static [Server],
    tickets: u32,
    broken_seller: Seller,
    fixed_seller: Seller,
    story: for<'a> fn(&'a mut Play) -> BoxFuture<'a, anyhow::Result<Finding>>,
}

/// The code that a variant's actors run inside their instances.
#[derive(Clone, Copy)]
enum Seller {
    /// A real strategy, by name.
    Strategy(&'static str),
    /// Code that only the lab has, and the distributed lock that it takes.
    Lab(Option<LockKind>, SellFn),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Variant {
    Broken,
    Fixed,
}

impl std::fmt::Display for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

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

impl Scenario {
    fn seller(&self, variant: Variant) -> Seller {
        match variant {
            Variant::Broken => self.broken_seller,
            Variant::Fixed => self.fixed_seller,
        }
    }
}

/// Finds a scenario, also as people type it: `Lost_Update` is `lost-update`.
pub fn find(name: &str) -> Result<&'static Scenario, String> {
    by_name::find("scenario", ALL, |scenario| scenario.name, name)
}

/// The lab's own code behind a name such as `lost-update/broken`, for an instance to run.
pub fn find_seller(name: &str) -> Option<SellFn> {
    let (scenario, variant) = name.split_once('/')?;
    let variant = [Variant::Broken, Variant::Fixed].into_iter().find(|v| v.to_string() == variant);
    match find(scenario).ok()?.seller(variant?) {
        Seller::Lab(_, sell) => Some(sell),
        Seller::Strategy(_) => None,
    }
}

/// Plays one variant. Of the cluster it uses only Postgres and ZooKeeper, and harms neither: the
/// instances and Redis servers are its own.
pub async fn run(
    cluster: &Cluster,
    scenario: &'static Scenario,
    variant: Variant,
) -> anyhow::Result<Run> {
    // A story that lost a lease too early has no verdict yet, and gets one more try.
    let played = match play_once(cluster, scenario, variant, play::SHORT_LEASE).await {
        Err(error) if error.is::<LeaseEndedEarly>() => {
            play_once(cluster, scenario, variant, play::SHORT_LEASE * 6).await
        }
        played => played,
    };
    played.with_context(|| format!("cannot play `{}`, {variant}", scenario.name))
}

async fn play_once(
    cluster: &Cluster,
    scenario: &'static Scenario,
    variant: Variant,
    short_lease: std::time::Duration,
) -> anyhow::Result<Run> {
    let mut play = Play::open(cluster, scenario, variant, short_lease).await?;
    let Finding { violated, evidence, step } = (scenario.story)(&mut play).await?;
    let mut steps = play.stage.moments;
    if let Some(step) = step.and_then(|step| steps.get_mut(step)) {
        step.damage = violated;
    }
    let Scenario { name, invariant, lesson, .. } = *scenario;
    let actors = super::timeline::actors(&steps);
    Ok(Run { name, variant, violated, invariant, evidence, lesson, actors, steps })
}
