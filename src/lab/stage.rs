//! Directs stepped buyers on real instances, and writes down each step with the state after it.
//! Scenarios, `explore` and the web page's game are all played on this.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use hyper::Method;
use serde_json::json;
use tokio::time::timeout;
use uuid::Uuid;

use super::{
    api::Api,
    moment::{Figure, Moment, last_step, mark_harm, stock},
};
use crate::{
    domain::Event,
    http::stepping::{BuyerState, Holder, NewBuyer},
    shop::LockKind,
    store::Pool,
    strategy::{Point, Step},
};

/// A lease that does not run out during a run, however busy the machine is.
pub const LONG_LEASE: Duration = Duration::from_secs(300);
/// More steps than any buyer needs, with its retries.
pub const MAX_STEPS: usize = 24;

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
    /// Picks the numbers to show beside each step.
    pub figures: fn(&Event) -> Vec<Figure>,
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
            figures: stock,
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
        let BuyerState { step: before, waits_in_postgres, .. } = self.actors[actor].state.clone();
        let point = self.step_unrecorded(actor).await?;
        if point != before.point || !matches!(point, Point::Blocked | Point::Answered) {
            let Actor { name, state, .. } = &self.actors[actor];
            let step = state.step.clone();
            let step = if waits_in_postgres { step.after_waiting_at(&before) } else { step };
            self.record(name.clone(), step).await?;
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
        let moment = self.observe().await?.of_step(actor, step);
        self.moments.push(moment);
        Ok(())
    }

    /// The line at which more tickets were sold than exist.
    pub fn first_oversell(&self) -> Option<usize> {
        self.moments.iter().position(|moment| moment.sold > self.event.capacity)
    }

    /// Marks that line, and what let both buyers read the same count: a second lock, a lease that
    /// ran out, or else the late buyer's unguarded read.
    pub fn mark_oversell(&mut self) {
        let Some(damage) = self.first_oversell() else { return };
        let before = &self.moments[..damage];
        let last_read = before.iter().rposition(|line| line.point == Some(Point::Read));
        let second_lock = before.iter().position(|line| line.holders.len() > 1);
        let lapse = before[..last_read.unwrap_or(0)].iter().rposition(|line| line.actor.is_none());
        let buyer = self.moments[damage].actor.as_deref().unwrap_or_default();
        let cause = second_lock.or(lapse).or(last_step(before, buyer, Point::Read));
        mark_harm(&mut self.moments, cause, Some(damage));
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
        let event = self.observer.event(self.event.id).await?;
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
        Ok(Moment { holders, waiters, ..self.showing(&event) })
    }

    /// A line with this row of the event, and nothing else.
    pub fn showing(&self, event: &Event) -> Moment {
        let Event { remaining, sold, version, fence, .. } = *event;
        let figures = (self.figures)(event);
        Moment { figures, remaining, sold, version, fence, ..Moment::default() }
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
