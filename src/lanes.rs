//! Queues that turn waiting requests into batches. There is no timer: a batch is whatever arrived
//! while the lane was busy with the last one, so a lone request waits for nothing.
//!
//! Events share a lane, and so a commit, for as long as they do not hold each other up:
//!
//! ```text
//! Free ---another writer got there first---> Locking ---its row stays locked---> Alone(event)
//! ```

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};
use uuid::Uuid;

use crate::{
    fault::Fault,
    per_event::Hints,
    store::{Db, Store, events},
};

const MAX_BATCH: usize = 1000;
const WAKE_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Many events, and no waiting for any row.
    Free,
    /// Many events, whose rows are locked first, with a short wait.
    Locking,
    /// One event, whose row is locked first, with a long wait.
    Alone(Uuid),
}

/// For each event of a batch: a reply to each request, or `None` if another writer got in the way.
pub type Replies<R> = Vec<Option<Vec<Result<R, Fault>>>>;

pub trait Work: Send + Sync + 'static {
    type Request: Send + Sync;
    type Reply: Send;
    const FIRST_LANE: Lane;

    /// Handles a batch. Each group holds one event's requests, in order of arrival. Unless the
    /// lane is `Free`, `db` is in a transaction that has locked the events' rows.
    fn run(
        &self,
        db: Db,
        groups: &[&[&Self::Request]],
    ) -> impl Future<Output = Result<Replies<Self::Reply>, Fault>> + Send;
}

struct Waiting<W: Work> {
    event_id: Uuid,
    request: Arc<W::Request>,
    deadline: Instant,
    reply: oneshot::Sender<Result<W::Reply, Fault>>,
}

pub struct Lanes<W: Work> {
    work: W,
    store: Store,
    /// A lane has an entry exactly while a task works through it. The callers bound the length.
    queues: Mutex<HashMap<Lane, Vec<Waiting<W>>>>,
    contended: Hints<()>,
}

impl<W: Work> Lanes<W> {
    pub fn new(work: W, store: Store) -> Arc<Self> {
        Arc::new(Self { work, store, queues: Mutex::default(), contended: Hints::default() })
    }

    pub async fn submit(
        self: &Arc<Self>,
        event_id: Uuid,
        request: Arc<W::Request>,
        deadline: Instant,
    ) -> Result<W::Reply, Fault> {
        let (reply, replied) = oneshot::channel();
        let lane = self.contended.get(event_id).map_or(W::FIRST_LANE, |()| Lane::Locking);
        self.enqueue(lane, Waiting { event_id, request, deadline, reply });
        replied.await.unwrap_or_else(|_| Err(Fault::Unknown("the batch stopped part-way".into())))
    }

    fn enqueue(self: &Arc<Self>, lane: Lane, waiting: Waiting<W>) {
        let mut queues = self.queues.lock();
        let alone = Lane::Alone(waiting.event_id);
        let lane = if queues.contains_key(&alone) { alone } else { lane };
        let queue = queues.entry(lane).or_insert_with(|| {
            tokio::spawn(self.clone().work_through(lane));
            Vec::new()
        });
        queue.push(waiting);
    }

    async fn work_through(self: Arc<Self>, lane: Lane) {
        while let Some(batch) = self.next_batch(lane) {
            // A panic costs its batch, and must not leave the lane without a worker.
            AssertUnwindSafe(self.run(lane, batch)).catch_unwind().await.ok();
        }
    }

    fn next_batch(&self, lane: Lane) -> Option<Vec<Waiting<W>>> {
        let mut queues = self.queues.lock();
        let queue = queues.get_mut(&lane)?;
        if queue.is_empty() {
            queues.remove(&lane);
            return None;
        }
        Some(queue.drain(..queue.len().min(MAX_BATCH)).collect())
    }

    async fn run(self: &Arc<Self>, lane: Lane, mut batch: Vec<Waiting<W>>) {
        let now = Instant::now();
        for late in batch.extract_if(.., |waiting| waiting.deadline < now) {
            late.reply.send(Err(Fault::Busy("a turn in a batch"))).ok();
        }
        if batch.is_empty() {
            return;
        }

        let connected = self.connect(lane, &mut batch).await;

        batch.sort_by_key(|waiting| waiting.event_id);
        let sizes: Vec<usize> =
            batch.chunk_by(|a, b| a.event_id == b.event_id).map(<[_]>::len).collect();
        let requests: Vec<&W::Request> = batch.iter().map(|waiting| &*waiting.request).collect();
        let mut rest = requests.as_slice();
        let groups: Vec<_> = sizes.iter().filter_map(|size| rest.split_off(..*size)).collect();

        let replies: Replies<W::Reply> = match async { self.work.run(connected?, &groups).await }
            .await
        {
            Ok(replies) => replies,
            Err(Fault::Conflict(_)) => sizes.iter().map(|_| None).collect(),
            Err(Fault::Busy(_)) if lane == Lane::Locking => sizes.iter().map(|_| None).collect(),
            Err(fault) => sizes
                .iter()
                .map(|size| Some((0..*size).map(|_| Err(fault.clone())).collect()))
                .collect(),
        };

        let (mut batch, mut answered) = (batch.into_iter(), Vec::new());
        for (size, replies) in sizes.into_iter().zip(replies) {
            let group = batch.by_ref().take(size);
            match replies {
                Some(replies) => answered.extend(group.map(|waiting| waiting.reply).zip(replies)),
                None => group.for_each(|waiting| self.move_on(lane, waiting)),
            }
        }
        tokio::spawn(deliver(answered));
    }

    /// Gets a connection, and locks the batch's rows if the lane does. Requests for the same
    /// events that arrive during that wait join the batch.
    async fn connect(&self, lane: Lane, batch: &mut Vec<Waiting<W>>) -> Result<Db, Fault> {
        let (pool, begin) = match lane {
            Lane::Free => return self.store.batches.get().await,
            Lane::Locking => (&self.store.batches, events::BEGIN_IMPATIENTLY),
            Lane::Alone(_) => (&self.store.sales, "BEGIN"),
        };
        let mut event_ids: Vec<Uuid> = batch.iter().map(|waiting| waiting.event_id).collect();
        event_ids.sort_unstable();
        event_ids.dedup();
        let mut db = pool.get().await?;
        db.begin(begin).await?;
        events::lock(&mut db, &event_ids).await?;

        if let Some(queue) = self.queues.lock().get_mut(&lane) {
            let room = MAX_BATCH - batch.len();
            let is_locked =
                |waiting: &mut Waiting<W>| event_ids.binary_search(&waiting.event_id).is_ok();
            batch.extend(queue.extract_if(.., is_locked).take(room));
        }
        Ok(db)
    }

    fn move_on(self: &Arc<Self>, from: Lane, waiting: Waiting<W>) {
        self.contended.set(waiting.event_id, ());
        let next = if from == Lane::Free { Lane::Locking } else { Lane::Alone(waiting.event_id) };
        self.enqueue(next, waiting);
    }
}

/// Wakes the callers a few at a time. Woken all at once, they would fill the run queue, and the
/// next batch would wait behind them with Postgres idle.
async fn deliver<T>(answered: Vec<(oneshot::Sender<T>, T)>) {
    for (count, (caller, reply)) in (1..).zip(answered) {
        caller.send(reply).ok();
        if count % WAKE_AT_ONCE == 0 {
            tokio::task::yield_now().await;
        }
    }
}
