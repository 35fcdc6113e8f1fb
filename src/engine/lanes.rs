//! The tasks that work through the queues. Events share a lane, and so a commit, for as long as they
//! do not hold each other up. On Citus they never do, because a call there goes to one event's worker.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use prometheus_client::metrics::histogram::Histogram;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{
    cache::{Apart, Cache},
    locked,
    pending::{Next, Pending, Reply, Results},
    queues::{Lane, Queues},
    round::Round,
};
use crate::{
    domain::{Command, Fault},
    store::{ENGINE_CONNECTIONS, Pool, Store, commit::Manner},
};

/// Far longer than another instance's commit takes.
const BRIEF_WAIT: Duration = Duration::from_millis(50);
/// A statement can wait this long twice, for the queue and for the row, and has 3 s in all.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// How many lanes may wait long at once. Further blocked events look in now and then.
const LONG_WAITERS: usize = 2;
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// Another instance has a contended row next. Meanwhile the batch grows, so turns are not wasted.
const OTHERS_TURN: Duration = Duration::from_millis(3);
const WAKE_AT_ONCE: usize = 8;

pub struct Engine {
    pub cache: Cache,
    pub lab: bool,
    seller: i64,
    store: Store,
    queues: Queues,
    /// All connections but the two that the shared lane is sure of.
    other_lanes: Arc<Semaphore>,
    long_waiters: Semaphore,
    batch_sizes: Histogram,
}

impl Engine {
    pub fn new(store: Store, lab: bool, batch_sizes: Histogram) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::default(),
            lab,
            seller: rand::random(),
            store,
            queues: Queues::default(),
            other_lanes: Semaphore::new(ENGINE_CONNECTIONS - 2).into(),
            long_waiters: Semaphore::new(LONG_WAITERS),
            batch_sizes,
        })
    }

    pub fn manner(&self, wait: Duration, patient: bool) -> Manner {
        Manner { wait, patient, lab: self.lab, seller: self.seller }
    }

    pub async fn submit(
        self: &Arc<Self>,
        event_id: Uuid,
        command: Command,
        deadline: Instant,
    ) -> Reply {
        let (pending, reply) = Pending::new(event_id, command, deadline);
        self.enqueue(pending, Next::Round);
        reply.await.unwrap_or_else(|_| Err(Fault::Unknown("the batch stopped part-way".into())))
    }

    pub fn enqueue(self: &Arc<Self>, pending: Pending, next: Next) {
        let (event_id, on_citus) = (pending.event_id, self.store.batches.is_on_citus());
        let lane = match next {
            Next::Round if !on_citus && self.cache.apart(event_id).is_none() => Lane::Shared,
            Next::Round | Next::Lock | Next::Later => Lane::Own(event_id),
            Next::PatientLane => Lane::Patient(on_citus.then_some(event_id)),
        };
        if let Some(lane) = self.queues.push(lane, pending) {
            tokio::spawn(self.clone().work_through(lane));
        }
    }

    async fn work_through(self: Arc<Self>, lane: Lane) {
        while self.queues.goes_on(lane) {
            // A panic costs its batch, and must not leave the lane without a task.
            AssertUnwindSafe(self.take_turn(lane)).catch_unwind().await.ok();
        }
    }

    async fn take_turn(self: &Arc<Self>, lane: Lane) {
        // The batch grows meanwhile.
        let place = self.wait_for_place(lane).await;
        let batch = self.next_batch(lane);
        if batch.is_empty() {
            return;
        }
        let (results, pause) = match (lane, place) {
            (_, Err(fault)) => (Results::failed(batch, &fault, false), None),
            (Lane::Shared, _) => (self.run_shared(batch).await, None),
            (_, Ok(_place)) => self.run_apart(lane, batch).await,
        };
        tokio::spawn(deliver(results.answered));
        for (pending, next) in results.again {
            if next == Next::Later {
                self.cache.block(pending.event_id);
            }
            let stays = lane.is_patient() && next == Next::Round;
            self.enqueue(pending, if stays { Next::PatientLane } else { next });
        }
        if let Some(pause) = pause {
            sleep(pause).await;
        }
    }

    /// On Citus, the lanes have the connections that no other strategy can use there.
    fn pool(&self) -> &Pool {
        let Store { batches, sales, .. } = &self.store;
        if batches.is_on_citus() { sales } else { batches }
    }

    /// The right to one of the pool's connections.
    async fn wait_for_place(&self, lane: Lane) -> Result<Option<OwnedSemaphorePermit>, Fault> {
        let pool = self.pool();
        match lane.event() {
            Some(id) if pool.is_on_citus() => pool.place_on(pool.worker_of(id).await?).await,
            _ if lane == Lane::Shared => Ok(None),
            _ => Ok(self.other_lanes.clone().acquire_owned().await.ok()),
        }
    }

    fn next_batch(&self, lane: Lane) -> Vec<Pending> {
        let (mut batch, now) = (self.queues.next_batch(lane), Instant::now());
        for late in batch.extract_if(.., |pending| pending.deadline < now) {
            late.answer(Err(Fault::Busy("a turn in a batch")));
        }
        if !batch.is_empty() {
            self.batch_sizes.observe(batch.len() as f64);
        }
        batch
    }

    async fn run_shared(&self, batch: Vec<Pending>) -> Results {
        let (size, started) = (batch.len(), Instant::now());
        let manner = self.manner(BRIEF_WAIT, false);
        let round = Round::plan(&self.cache, batch);
        let chooses_seats = round.chooses_seats();
        let results = self.run_round(Lane::Shared, manner, round).await;
        self.queues.note_shared_batch(size, started.elapsed(), chooses_seats);
        results
    }

    /// Also says how long the lane should rest afterwards.
    async fn run_apart(&self, lane: Lane, batch: Vec<Pending>) -> (Results, Option<Duration>) {
        let long_wait = self.long_waiters.try_acquire().ok();
        let wait = if long_wait.is_some() { LONG_WAIT } else { BRIEF_WAIT };
        let manner = self.manner(wait, lane.is_patient());
        let results = match !lane.is_patient() && Round::any_needs_lock(&self.cache, &batch) {
            true => locked::run(&self.cache, self.pool(), manner, batch).await,
            false => self.run_round(lane, manner, Round::plan(&self.cache, batch)).await,
        };
        let mut pause = (results.is_stuck() && long_wait.is_none()).then_some(LOOK_AGAIN);
        if let Lane::Own(event_id) = lane {
            if results.wrote() {
                self.cache.unblock(event_id);
            }
            if self.cache.apart(event_id) == Some(Apart::Contended) {
                pause = pause.or(Some(OTHERS_TURN));
            }
        }
        (results, pause)
    }

    async fn run_round(&self, lane: Lane, manner: Manner, round: Round) -> Results {
        let send = async {
            if round.groups.is_empty() {
                return Ok(Default::default());
            }
            let commit = round.statement();
            let send = async |wait| {
                commit.send(&mut self.pool().get().await?, Manner { wait, ..manner }).await
            };
            match send(manner.wait).await {
                // Some row stays locked. The other events go on without it.
                Err(Fault::Busy(_)) if lane.event().is_none() => send(Duration::ZERO).await,
                sent => sent,
            }
        };
        let sent = send.await;
        round.conclude(&self.cache, sent)
    }
}

/// Wakes the callers a few at a time. Woken all at once, they would fill the run queue, and the
/// next batch would wait behind them with Postgres idle.
async fn deliver(answered: Vec<(Pending, Reply)>) {
    for (count, (pending, reply)) in (1..).zip(answered) {
        pending.answer(reply);
        if count % WAKE_AT_ONCE == 0 {
            tokio::task::yield_now().await;
        }
    }
}
