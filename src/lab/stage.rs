//! Directs stepped buyers on real instances, and writes down each step with the state after it.
//! Scenarios, `explore` and the web page's game are all played on this.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use hyper::Method;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;
use uuid::Uuid;

use super::api::Api;
use crate::{
    backends::LockKind,
    domain::Event,
    http::stepping::{BuyerState, Holder, NewBuyer},
    store::Pool,
    strategy::{Point, Step},
};

/// A lease that does not run out during a run, however busy the machine is.
pub const LONG_LEASE: Duration = Duration::from_secs(300);
/// More steps than any buyer needs, with its retries.
pub const MAX_STEPS: usize = 24;

/// One line of a timeline.
#[derive(Clone, Debug, Serialize)]
pub struct Moment {
    /// A buyer's name, or `None` for something that happens to the servers.
    pub actor: Option<String>,
    pub point: Option<Point>,
    /// The statement in short, or what happened.
    pub action: String,
    pub sql: Option<String>,
    pub belief: String,
    /// The event's committed row.
    pub remaining: i64,
    pub sold: i64,
    pub version: i64,
    pub fence: i64,
    /// Who holds the lock. For a distributed lock this is the server's word.
    pub holders: Vec<String>,
    pub waiters: Vec<String>,
    /// This is the step that broke the invariant.
    pub damage: bool,
}

pub struct Actor {
    pub name: String,
    pub state: BuyerState,
    instance: Api,
}

impl Actor {
    pub fn point(&self) -> Point {
        self.state.step.point
    }
}

pub struct Stage {
    pub event: Event,
    /// The instance that the event and its lock are read through.
    pub observer: Api,
    lock: Option<LockKind>,
    pub actors: Vec<Actor>,
    pub moments: Vec<Moment>,
}

impl Stage {
    /// Creates an event. `lock` is the distributed lock to show, if the buyers take one.
    pub async fn new(
        observer: &Api,
        title: &str,
        tickets: u32,
        strategy: &str,
        lock: Option<LockKind>,
    ) -> anyhow::Result<Self> {
        let event = observer
            .post("/events", json!({"name": title, "capacity": tickets, "strategy": strategy}))
            .await?;
        Ok(Self {
            event,
            observer: observer.clone(),
            lock,
            actors: Vec::new(),
            moments: Vec::new(),
        })
    }

    /// Starts a buyer, paused before its first step, and returns its index in `actors`. `seller`
    /// is a strategy or a lab seller, and `lease` replaces its lock's lease time.
    pub async fn enter(
        &mut self,
        name: &str,
        instance: &Api,
        seller: &str,
        lease: Option<Duration>,
    ) -> anyhow::Result<usize> {
        let buyer =
            NewBuyer { event_id: self.event.id, buyer: name.into(), seller: seller.into(), lease };
        let state =
            instance.post("/lab/buyers", buyer).await.context("cannot start a stepped buyer")?;
        self.actors.push(Actor { name: name.into(), state, instance: instance.clone() });
        Ok(self.actors.len() - 1)
    }

    /// Moves the buyer to its next pause point. One that waits in Postgres is only looked at, as
    /// it moves by itself. Being blocked again, or answered already, adds no line.
    pub async fn step(&mut self, actor: usize) -> anyhow::Result<Point> {
        let before = self.actors[actor].point();
        let point = self.step_unrecorded(actor).await?;
        if point != before || !matches!(before, Point::Blocked | Point::Answered) {
            let Actor { name, state, .. } = &self.actors[actor];
            self.record(name.clone(), state.step.clone()).await?;
        }
        Ok(point)
    }

    /// Like [`Stage::step`], and adds no line.
    pub async fn step_unrecorded(&mut self, actor: usize) -> anyhow::Result<Point> {
        let buyer = &mut self.actors[actor];
        let path = format!("/lab/buyers/{}", buyer.state.id);
        buyer.state = match buyer.state.waits_in_postgres {
            true => buyer.instance.get(&path).await?,
            false => buyer.instance.post(&format!("{path}/step"), ()).await?,
        };
        Ok(buyer.point())
    }

    /// Adds a line in this actor's column.
    pub async fn record(&mut self, actor: String, step: Step) -> anyhow::Result<()> {
        let Step { point, statement: action, sql, belief } = step;
        let (actor, point) = (Some(actor), Some(point));
        let moment = Moment { actor, point, action, sql, belief, ..self.observe().await? };
        self.moments.push(moment);
        Ok(())
    }

    /// The line at which more tickets were sold than exist.
    pub fn first_oversell(&self) -> Option<usize> {
        self.moments.iter().position(|moment| moment.sold > self.event.capacity)
    }

    /// Postgres wakes its own waiters. This adds the line of each that it has let through.
    pub async fn follow_postgres_waiters(&mut self) -> anyhow::Result<()> {
        for actor in 0..self.actors.len() {
            if self.actors[actor].state.waits_in_postgres {
                self.step(actor).await?;
            }
        }
        Ok(())
    }

    /// Ends the buyer's lease on the lock server now. False if it holds no distributed lock.
    pub async fn end_lease(&mut self, actor: usize) -> anyhow::Result<bool> {
        let Actor { name, state, instance, .. } = &self.actors[actor];
        let ended = instance.post(&format!("/lab/buyers/{}/end-lease", state.id), ()).await?;
        if ended {
            self.note(format!("{name}'s lease runs out")).await?;
        }
        Ok(ended)
    }

    /// Adds a line about something that is not a buyer's step.
    pub async fn note(&mut self, what: impl Into<String>) -> anyhow::Result<()> {
        let moment = Moment { action: what.into(), ..self.observe().await? };
        self.moments.push(moment);
        Ok(())
    }

    /// The state now, as a line with no actor and no action.
    pub async fn observe(&self) -> anyhow::Result<Moment> {
        let Event { remaining, sold, version, fence, .. } =
            self.observer.event(self.event.id).await?;
        let names = |wanted: &dyn Fn(&Actor) -> bool| -> Vec<String> {
            self.actors
                .iter()
                .filter(|actor| wanted(actor))
                .map(|actor| actor.name.clone())
                .collect()
        };
        let holders = match self.lock {
            Some(kind) => {
                let Holder { owner } =
                    self.observer.get(&format!("/lab/locks/{kind:?}/{}", self.event.id)).await?;
                names(&|actor| owner.is_some() && actor.state.lock_owner == owner)
            }
            None => names(&|actor| actor.state.holds_a_lock),
        };
        let waiters = names(&|actor| actor.point() == Point::Blocked);
        let (action, belief) = (String::new(), String::new());
        Ok(Moment {
            actor: None,
            point: None,
            action,
            sql: None,
            belief,
            remaining,
            sold,
            version,
            fence,
            holders,
            waiters,
            damage: false,
        })
    }

    /// Drops every buyer, which releases all that they hold. One whose instance is gone is skipped.
    pub async fn clear(&mut self) {
        let abandon = |Actor { state, instance, .. }| async move {
            let path = format!("/lab/buyers/{}", state.id);
            timeout(Duration::from_secs(2), instance.call(Method::DELETE, &path, None)).await.ok();
        };
        join_all(self.actors.drain(..).map(abandon)).await;
    }
}

/// Counts the event's orders in Postgres itself, with no instance in between.
pub async fn tickets_ordered(postgres: &Pool, event_id: Uuid) -> anyhow::Result<i64> {
    let sum = "SELECT coalesce(sum(quantity), 0)::bigint FROM orders WHERE event_id = $1";
    Ok(postgres.get().await?.read(sum, &[&event_id]).await?[0].try_get(0)?)
}
