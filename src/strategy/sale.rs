//! What a strategy is handed: one request, its deadline, and the means to lock, wait and retry.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{Session, batching::Batches};
use crate::{
    backends::{Backends, LockKind},
    domain::{Answer, Books, Decision, Request, decide},
    fault::Fault,
    lanes::Lanes,
    lock::{Guard, Lease, Release},
    metrics::Metrics,
    pause::{Point, Step, Stepper, pause},
};

pub type Outcome = Result<Answer, Fault>;
pub type SellFn = for<'a> fn(&'a Sale) -> BoxFuture<'a, Outcome>;

/// What all the sales of an instance share.
pub struct Shop {
    pub backends: Backends,
    pub metrics: Metrics,
    pub(super) batches: Arc<Lanes<Batches>>,
}

impl Shop {
    pub fn new(backends: Backends) -> Arc<Self> {
        let metrics = Metrics::default();
        let batches = Batches { sizes: metrics.batch_size.clone() };
        let batches = Lanes::new(batches, backends.store.clone());
        Arc::new(Self { backends, metrics, batches })
    }
}

pub fn lock_name(event_id: Uuid) -> String {
    format!("boxoffice:event:{event_id}")
}

pub struct Sale {
    pub shop: Arc<Shop>,
    pub request: Arc<Request>,
    /// The name of the strategy that is handling it.
    pub strategy: &'static str,
    /// When waiting stops. A statement that has been sent is always seen through.
    pub deadline: Instant,
    pub stepper: Option<Arc<Stepper>>,
    pub retries: AtomicU32,
    pub fence_refusals: AtomicU32,
}

impl Sale {
    pub fn new(
        shop: Arc<Shop>,
        request: Request,
        strategy: &'static str,
        patience: Duration,
    ) -> Self {
        Self {
            shop,
            request: Arc::new(request),
            strategy,
            deadline: Instant::now() + patience,
            stepper: None,
            retries: AtomicU32::new(0),
            fence_refusals: AtomicU32::new(0),
        }
    }

    /// Runs a strategy, and again whenever Postgres undoes it over a conflict. That is how the
    /// loser of a race on one idempotency key comes to see a replay.
    pub async fn run(&self, sell: SellFn) -> Outcome {
        loop {
            match sell(self).await {
                Err(Fault::Conflict(cause)) => {
                    self.pause(|| {
                        Step::new(Point::Rejected, "ROLLBACK", format!("Postgres refused: {cause}"))
                    })
                    .await;
                    self.back_off().await?;
                }
                outcome => return outcome,
            }
        }
    }

    pub fn event_id(&self) -> Uuid {
        self.request.event_id
    }

    pub async fn connect(&self) -> Result<Session<'_>, Fault> {
        let store = &self.shop.backends.store;
        match self.stepper.as_deref() {
            Some(stepper) => Session::stepped(store.stepped.get().await?, stepper).await,
            None => Ok(Session::new(store.sales.get_by(self.deadline).await?)),
        }
    }

    pub fn decide(&self, books: Books) -> Decision {
        decide(books, &[&self.request])
    }

    /// Sleeps before a retry: for a random time, so that losers do not collide again, and for
    /// longer after each loss.
    pub async fn back_off(&self) -> Result<(), Fault> {
        let losses = self.retries.fetch_add(1, Relaxed);
        self.shop.metrics.retries.get_or_create(&[("strategy", self.strategy)]).inc();
        if Instant::now() >= self.deadline {
            return Err(Fault::Busy("a turn to write"));
        }
        sleep(Duration::from_millis(rand::random_range(0..=2 << losses.min(3)))).await;
        Ok(())
    }

    pub fn count_fence_refusal(&self) {
        self.fence_refusals.fetch_add(1, Relaxed);
        self.shop.metrics.fence_refusals.get_or_create(&[("strategy", self.strategy)]).inc();
    }

    pub async fn lock_mutex<'a>(&self, mutex: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>, Fault> {
        self.wait_for(
            "mutex.lock()",
            |wait| async move { Ok(timeout(wait, mutex.lock()).await.ok()) },
        )
        .await
    }

    pub async fn unlock_mutex(&self, guard: MutexGuard<'_, ()>) {
        drop(guard);
        self.pause(|| Step::new(Point::Released, "mutex.unlock()", "I have let the lock go")).await;
    }

    /// Takes the event's distributed lock.
    pub async fn lock(&self, kind: LockKind, lease: Lease) -> Result<Guard, Fault> {
        let (locks, name) = (self.shop.backends.locks(kind)?, &lock_name(self.event_id()));
        let lease = match (lease, self.stepper.as_ref().map(|stepper| stepper.lease)) {
            (Lease::Renewed(_), Some(Some(time))) => Lease::Renewed(time),
            // A stepped buyer's fixed lease must not run out while a person thinks.
            (Lease::Fixed(_), Some(time)) => {
                Lease::Fixed(time.unwrap_or(self.deadline - Instant::now()))
            }
            (lease, _) => lease,
        };
        let statement = match kind {
            LockKind::Postgres => "INSERT INTO locks ... ON CONFLICT DO UPDATE ... WHERE expired",
            LockKind::Redis => "EVAL: if the key is free, HSET lock owner 1 and PEXPIRE",
            LockKind::RedisSetnx => "SET lock owner NX PX lease",
            LockKind::Redlock => "EVAL on every server: if the key is free, HSET and PEXPIRE",
            LockKind::Zookeeper => "create an ephemeral sequential node; is it the lowest?",
        };
        let attempt = |wait| async move {
            let guard = locks.try_lock(name, wait, lease).await?;
            if let (Some(stepper), Some(guard)) = (&self.stepper, &guard) {
                *stepper.lock.lock() = Some((locks.clone(), guard.claim().clone()));
            }
            Ok(guard)
        };
        self.wait_for(statement, attempt).await
    }

    /// A failed release does not fail the sale, which is committed. The lock expires by itself.
    pub async fn unlock(&self, guard: Guard) {
        let belief = match guard.release().await {
            Ok(Release::Released) => "I have let the lock go",
            Ok(Release::NotHeld) => "the lock was no longer mine, so I left it alone",
            Err(_) => "the release failed; the lock will expire",
        };
        self.pause(|| Step::new(Point::Released, "release the lock, if I am its owner", belief))
            .await;
    }

    /// Waits for a lock until the deadline. A stepped buyer makes one attempt per step instead,
    /// so that whoever steps it decides who gets the lock next.
    pub async fn wait_for<T, F>(
        &self,
        statement: &str,
        attempt: impl Fn(Duration) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<Option<T>, Fault>>,
    {
        let started = Instant::now();
        let wait = if self.stepper.is_some() { Duration::ZERO } else { self.deadline - started };
        let guard = loop {
            match attempt(wait).await? {
                Some(guard) => break guard,
                None if self.stepper.is_none() => return Err(Fault::Busy("the event's lock")),
                None => {
                    self.pause(|| {
                        Step::new(Point::Blocked, statement, "the lock is taken, so I wait")
                    })
                    .await
                }
            }
        };
        self.record_lock_wait(started);
        self.pause(|| Step::new(Point::Locked, statement, "I hold the lock")).await;
        Ok(guard)
    }

    pub(super) fn record_lock_wait(&self, started: Instant) {
        let waits = self.shop.metrics.lock_wait.get_or_create(&[("strategy", self.strategy)]);
        waits.observe(started.elapsed().as_secs_f64());
    }

    pub async fn pause(&self, step: impl FnOnce() -> Step) {
        pause(self.stepper.as_deref(), step).await;
    }
}
