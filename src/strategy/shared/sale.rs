//! What a strategy is handed: one request, and the means to connect, lock and retry.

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

use super::{
    connection::Connection,
    stepped_batch,
    stepper::{Point, Stepper},
};
use crate::{
    domain::{Answer, Command, Fault, Order, Request},
    engine::{Known, Reply},
    lock::{Claim, Guard, Lease, Release, Sent, Transcript},
    shop::{LockKind, Shop},
};

pub enum Outcome {
    Sold(Box<Order>),
    /// Too few tickets were left. The engine has the last word, as the request may be a repeat.
    SoldOut,
    /// The write found that its lock had passed on, so the sale starts again.
    FencedOff,
    /// The engine has decided it.
    Answered(Answer),
}

pub type Attempt = Result<Outcome, Fault>;
pub type SellFn = for<'a> fn(&'a Sale) -> BoxFuture<'a, Attempt>;

pub fn lock_name(event_id: Uuid) -> String {
    format!("boxoffice:event:{event_id}")
}

pub struct Sale {
    pub shop: Arc<Shop>,
    pub request: Arc<Request>,
    /// The name of the strategy that is handling it.
    pub strategy: &'static str,
    /// The event as this instance knew it before the attempt.
    pub known: Option<Arc<Known>>,
    /// When waiting stops. A statement that has been sent is always seen through.
    pub deadline: Instant,
    /// How long [`Sale::other_work`] takes.
    pub work: Duration,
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
            request: request.into(),
            strategy,
            known: None,
            deadline: Instant::now() + patience,
            work: Duration::ZERO,
            stepper: None,
            retries: AtomicU32::new(0),
            fence_refusals: AtomicU32::new(0),
        }
    }

    /// The event's id, and how many tickets.
    pub fn wants(&self) -> (Uuid, i64) {
        (self.request.event_id, self.request.goods.quantity)
    }

    pub async fn connect(&self) -> Result<Connection<'_>, Fault> {
        let Shop { backends, metrics, engine, .. } = &*self.shop;
        let event = &self.known.as_ref().ok_or(Fault::NoSuchEvent)?.event;
        let pool =
            if self.stepper.is_some() { &backends.store.stepped } else { &backends.store.sales };
        let db = pool.get_by(self.deadline).await?;
        let lock_wait = metrics.lock_wait.get_or_create_owned(&[("strategy", self.strategy)]);
        Connection::new(db, (&self.request, event), engine.lab, lock_wait, self.stepper.as_deref())
            .await
    }

    /// Stands for whatever else an app does in a sale, such as pricing it. Only `--work` gives it any.
    pub async fn other_work(&self) {
        if !self.work.is_zero() {
            sleep(self.work).await;
        }
    }

    /// Hands the request to the engine, and waits for the commit of its batch.
    pub async fn join_next_batch(&self) -> Reply {
        let (event_id, command) = (self.request.event_id, Command::Place(self.request.clone()));
        match &self.stepper {
            None => self.shop.engine.submit(event_id, command, self.deadline).await,
            // Boxed, to keep the future of an ordinary sale small.
            Some(stepper) => {
                Box::pin(stepped_batch::join(&self.shop, stepper, &self.request, self.deadline))
                    .await
            }
        }
    }

    /// Call it before starting again. It fails once the deadline has passed.
    pub fn count_retry(&self) -> Result<(), Fault> {
        self.retries.fetch_add(1, Relaxed);
        self.shop.metrics.retries.get_or_create(&[("strategy", self.strategy)]).inc();
        if Instant::now() < self.deadline { Ok(()) } else { Err(Fault::Busy("a turn to write")) }
    }

    pub async fn lock_mutex<'a>(&self, mutex: &'a Mutex<()>) -> Result<MutexGuard<'a, ()>, Fault> {
        self.wait_for(|wait| async move {
            self.note("mutex.lock()");
            Ok(timeout(wait, mutex.lock()).await.ok())
        })
        .await
    }

    pub async fn unlock_mutex(&self, guard: MutexGuard<'_, ()>) {
        self.note("mutex.unlock()");
        drop(guard);
        self.released("I have let the lock go").await;
    }

    /// Takes the event's distributed lock.
    pub async fn lock(&self, kind: LockKind, lease: Lease) -> Result<Guard, Fault> {
        let (locks, name) = (self.shop.backends.locks(kind)?, &lock_name(self.request.event_id));
        let lease = match (lease, self.stepper.as_ref().map(|stepper| stepper.lease)) {
            (Lease::Renewed(_), Some(Some(time))) => Lease::Renewed(time),
            // A stepped buyer's fixed lease must not run out while a person thinks.
            (Lease::Fixed(_), Some(time)) => {
                Lease::Fixed(time.unwrap_or(self.deadline - Instant::now()))
            }
            (lease, _) => lease,
        };
        self.wait_for(|wait| async move {
            let claim = Claim { transcript: self.transcript().cloned(), ..Claim::new(name, lease) };
            let guard = locks.try_claim(claim, wait).await?;
            if let (Some(stepper), Some(guard)) = (&self.stepper, &guard) {
                let claim = Claim { transcript: None, ..guard.claim().clone() };
                *stepper.lock.lock() = Some((locks.clone(), claim));
            }
            Ok(guard)
        })
        .await
    }

    /// A failed release does not fail the sale, which is committed. The lock expires by itself.
    pub async fn unlock(&self, guard: Guard) {
        let belief = match guard.release().await {
            Ok(Release::Released) => "I have let the lock go",
            Ok(Release::NotHeld) => "the lock was no longer mine, so I left it alone",
            Err(_) => "the release failed; the lock will expire",
        };
        self.released(belief).await;
    }

    /// Waits for a lock until the deadline. A stepped buyer makes one attempt per step instead,
    /// so that whoever steps it decides who gets the lock next.
    pub async fn wait_for<T, F>(&self, attempt: impl Fn(Duration) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<Option<T>, Fault>>,
    {
        let started = Instant::now();
        let wait = if self.stepper.is_some() { Duration::ZERO } else { self.deadline - started };
        let guard = loop {
            match attempt(wait).await? {
                Some(guard) => break guard,
                None if self.stepper.is_none() => return Err(Fault::Busy("the event's lock")),
                None => self.pause(Point::Blocked, "the lock is taken, so I wait").await,
            }
        };
        let waits = self.shop.metrics.lock_wait.get_or_create_owned(&[("strategy", self.strategy)]);
        waits.observe(started.elapsed().as_secs_f64());
        if let Some(stepper) = &self.stepper {
            stepper.locks_held.fetch_add(1, Relaxed);
            stepper.pause(Point::Locked, "I hold the lock").await;
        }
        Ok(guard)
    }

    /// The pause point after letting go of a lock that [`Sale::wait_for`] took.
    pub async fn released(&self, belief: &str) {
        if let Some(stepper) = &self.stepper {
            stepper.locks_held.fetch_sub(1, Relaxed);
            stepper.pause(Point::Released, belief).await;
        }
    }

    /// Where a stepped buyer's commands are noted.
    pub fn transcript(&self) -> Option<&Transcript> {
        self.stepper.as_ref().map(|stepper| &stepper.transcript)
    }

    fn note(&self, call: &str) {
        if let Some(transcript) = self.transcript() {
            transcript.push(Sent::line(call.into()));
        }
    }

    /// A pause point, which an ordinary buyer passes with one `if`.
    pub async fn pause(&self, point: Point, belief: &str) {
        if let Some(stepper) = &self.stepper {
            stepper.pause(point, belief).await;
        }
    }
}
