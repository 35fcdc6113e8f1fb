//! The tasks that work through the queues. Events share a lane, and so a commit, for as long as they
//! do not hold each other up.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use prometheus_client::metrics::histogram::Histogram;
use tokio::{
    sync::Semaphore,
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
    domain::{Answer, Command, Fault},
    store::{ENGINE_CONNECTIONS, Pool, commit::Manner},
};

/// Far longer than another instance's commit takes.
const BRIEF_WAIT: Duration = Duration::from_millis(50);
const LONG_WAIT: Duration = Duration::from_secs(2);
/// How many lanes may wait long at once. Further blocked events look in now and then.
const LONG_WAITERS: usize = 2;
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// Another instance has a contended row next. Meanwhile the batch grows, so turns are not wasted.
const OTHERS_TURN: Duration = Duration::from_millis(3);
const WAKE_AT_ONCE: usize = 8;

pub struct Engine {
    pub cache: Cache,
    pub lab: bool,
    pool: Pool,
    queues: Queues,
    /// All connections but the two that the shared lane is sure of.
    other_lanes: Semaphore,
    long_waiters: Semaphore,
    batch_sizes: Histogram,
}

impl Engine {
    pub fn new(pool: Pool, lab: bool, batch_sizes: Histogram) -> Arc<Self> {
        Arc::new(Self {
            cache: Cache::default(),
            lab,
            pool,
            queues: Queues::default(),
            other_lanes: Semaphore::new(ENGINE_CONNECTIONS - 2),
            long_waiters: Semaphore::new(LONG_WAITERS),
            batch_sizes,
        })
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
        let lane = match next {
            Next::Round if self.cache.apart(pending.event_id).is_none() => Lane::Shared,
            Next::Round | Next::Lock | Next::Later => Lane::Own(pending.event_id),
            Next::PatientLane => Lane::Patient,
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
        let connection = match lane {
            Lane::Shared => None,
            _ => self.other_lanes.acquire().await.ok(),
        };
        let (mut batch, now) = (self.queues.next_batch(lane), Instant::now());
        for late in batch.extract_if(.., |pending| pending.deadline < now) {
            late.answer(Err(Fault::Busy("a turn in a batch")));
        }
        if batch.is_empty() {
            return;
        }
        let size = batch.len();
        self.batch_sizes.observe(size as f64);
        let mut runs = batch.chunk_by(|a, b| a.event_id == b.event_id);
        let chooses_seats = runs.any(|run| self.cache.has_seat_map(run[0].event_id));

        let long_wait =
            (lane != Lane::Shared).then(|| self.long_waiters.try_acquire().ok()).flatten();
        let wait = if long_wait.is_some() { LONG_WAIT } else { BRIEF_WAIT };
        let manner = Manner { wait, patient: lane == Lane::Patient, lab: self.lab };
        let Results { answered, again } = self.run(lane, manner, batch).await;
        drop((connection, long_wait));

        if lane == Lane::Shared {
            self.queues.note_shared_batch(size, now.elapsed(), chooses_seats);
        }
        let is_stuck = answered.is_empty() && again.iter().all(|(_, next)| *next == Next::Later);
        // A refusal or a replay needs no lock, and so says nothing of the row.
        let wrote = |reply: &Reply| matches!(reply, Ok(Answer::Placed(_) | Answer::Done(_)));
        if let Lane::Own(event_id) = lane
            && answered.iter().any(|(_, reply)| wrote(reply))
        {
            self.cache.unblock(event_id);
        }
        tokio::spawn(deliver(answered));
        for (pending, next) in again {
            if next == Next::Later {
                self.cache.block(pending.event_id);
            }
            let stays = lane == Lane::Patient && next == Next::Round;
            self.enqueue(pending, if stays { Next::PatientLane } else { next });
        }
        if is_stuck && lane != Lane::Shared && wait == BRIEF_WAIT {
            sleep(LOOK_AGAIN).await;
        } else if matches!(lane, Lane::Own(id) if self.cache.apart(id) == Some(Apart::Contended)) {
            sleep(OTHERS_TURN).await;
        }
    }

    async fn run(&self, lane: Lane, manner: Manner, batch: Vec<Pending>) -> Results {
        let is_own = matches!(lane, Lane::Own(_));
        if is_own && Round::any_needs_lock(&self.cache, &batch) {
            return locked::run(&self.cache, &self.pool, manner, batch).await;
        }
        let round = Round::plan(&self.cache, batch);
        let send = async {
            if round.groups.is_empty() {
                return Ok(Default::default());
            }
            let commit = round.statement();
            let send = async |wait| {
                commit.send(&mut self.pool.get().await?, Manner { wait, ..manner }).await
            };
            match send(manner.wait).await {
                // Some row stays locked. The other events go on without it.
                Err(Fault::Busy(_)) if !is_own => send(Duration::ZERO).await,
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
