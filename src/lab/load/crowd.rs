//! The crowd: each connection takes the next visit that is due, and sees it through.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use futures_util::future::try_join_all;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::{task::JoinSet, time::sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    history::{History, Told},
    profile::Profile,
    visit::{Move, Visit, visits},
};
use crate::lab::api::Api;

pub struct Crowd {
    pub profile: Profile,
    pub client: Client,
    pub progress: ProgressBar,
    pub stop: CancellationToken,
    pub queue: Mutex<Queue>,
}

#[derive(Default)]
pub struct Queue {
    released: Duration,
    /// How many buyers have come.
    buyers: u32,
    /// The latest buyer's visits that are still to be dealt.
    arrived: VecDeque<Visit>,
    /// Visits that will go on, by when.
    away: BTreeMap<Duration, Vec<Visit>>,
}

/// A visit, and when it is due.
type Turn = (Visit, Duration);

#[derive(Deserialize)]
struct Health {
    instance: String,
    contenders: usize,
}

impl Crowd {
    pub async fn run(self, instances: &[Api], timeout: Duration) -> anyhow::Result<History> {
        let count = self.profile.connections.min(self.profile.buyers * 2) as usize;
        let connections = instances.iter().cycle().take(count.max(instances.len()));
        let connections: Vec<Api> = connections.map(|api| api.separate(timeout)).collect();
        // Connect first, so that the buyers really start together.
        let mut admitted = BTreeMap::new();
        for some in connections.chunks(256) {
            let found = try_join_all(some.iter().map(|api| api.get::<Health>("/healthz"))).await;
            let found =
                found.context("the instances must be running, in this version of boxoffice")?;
            admitted.extend(found.into_iter().map(|health| (health.instance, health.contenders)));
        }

        self.progress.set_length(self.profile.buyers.into());
        self.queue.lock().released = self.client.epoch.elapsed();
        let crowd = Arc::new(self);
        // The first visits are dealt before any is sent, so that even two meet different instances.
        let firsts: Vec<_> = (0..count).map(|_| crowd.next_turn()).collect();
        let start = |(number, first)| {
            let own = connections[number..].iter().step_by(count).cloned().collect();
            crowd.clone().keep_visiting(own, first)
        };
        let mut tasks: JoinSet<_> = firsts.into_iter().enumerate().map(start).collect();
        while let Some(finished) = tasks.join_next().await {
            finished??;
        }

        let mut history = std::mem::take(&mut *crowd.client.history.lock());
        history.exchanges.sort_unstable_by(|a, b| (a.event, &a.buyer).cmp(&(b.event, &b.buyer)));
        let Queue { released, buyers, .. } = *crowd.queue.lock();
        Ok(History { released, buyers: buyers as usize, admitted, ..history })
    }

    /// One buyer in flight. It has several `apis` only if there are fewer such than instances.
    async fn keep_visiting(
        self: Arc<Self>,
        apis: Vec<Api>,
        first: Option<Turn>,
    ) -> anyhow::Result<()> {
        let turns = first.into_iter().chain(std::iter::from_fn(|| self.next_turn()));
        for ((visit, due), api) in turns.zip(apis.iter().cycle()) {
            let epoch = self.client.epoch;
            if due > epoch.elapsed() {
                self.stop.run_until_cancelled(sleep_until(epoch + due)).await;
            }
            self.see_through(api, visit).await?;
            self.client.history.lock().latencies.push(epoch.elapsed().saturating_sub(due));
        }
        Ok(())
    }

    async fn see_through(&self, api: &Api, mut visit: Visit) -> anyhow::Result<()> {
        while let Some(next) = visit.next_move() {
            let exchange = match next {
                Move::Send(request) => self.client.ask(api, &visit, request).await?,
                Move::GoAway(length) => {
                    let back = self.client.epoch.elapsed() + length;
                    self.queue.lock().away.entry(back).or_default().push(visit);
                    break;
                }
            };
            match &exchange.told {
                Told::Order { order, .. } => visit.order = Some(order.clone()),
                Told::Refused(_) if visit.order.is_some() => {}
                Told::Refused(_) => visit.give_up(),
                Told::Nothing => {
                    visit.give_up();
                    self.stop.cancel();
                }
            }
            self.client.history.lock().exchanges.push(exchange);
        }
        Ok(())
    }

    fn next_turn(&self) -> Option<Turn> {
        let Profile { buyers, rate, duration, .. } = self.profile;
        let (mut queue, now) = (self.queue.lock(), self.client.epoch.elapsed());
        let released = queue.released;
        // At a fixed rate, latency counts from the schedule: a stall must not hide its own queue.
        let due =
            |buyer: u32| rate.map_or(now, |it| released + Duration::from_secs(buyer.into()) / it);
        if queue.arrived.is_empty() {
            let next = due(queue.buyers);
            let is_over =
                queue.buyers == buyers || duration.is_some_and(|it| next >= released + it);
            if self.stop.is_cancelled() {
                self.client.history.lock().stopped |= !is_over;
                return None;
            }
            if let Some(mut first) =
                queue.away.first_entry().filter(|it| is_over || *it.key() <= next)
            {
                let turn = first.get_mut().pop().map(|visit| (visit, *first.key()));
                if first.get().is_empty() {
                    first.remove();
                }
                return turn;
            }
            if is_over {
                return None;
            }
            queue.arrived = visits(&self.profile, queue.buyers).into();
            queue.buyers += 1;
            self.progress.inc(1);
        }
        Some((queue.arrived.pop_front()?, due(queue.buyers - 1)))
    }
}
