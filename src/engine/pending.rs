//! A command on its way through the engine.

use chrono::{DateTime, Utc};
use tokio::{sync::oneshot, time::Instant};
use uuid::Uuid;

use crate::domain::{Answer, Books, BuyerId, Command, Fault, Order};

/// Under the lock nothing should conflict, so more would be a fault that does not pass.
const MAX_CONFLICTS: u32 = 3;

pub type Reply = Result<Answer, Fault>;

pub struct Pending {
    pub event_id: Uuid,
    pub command: Command,
    /// When waiting stops. A statement that has been sent is always seen through.
    pub deadline: Instant,
    /// How many rounds have ended without its answer.
    pub(super) rounds: u32,
    conflicts: u32,
    pub(super) needs_lock: bool,
    pub(super) asks_first: bool,
    pub(super) learned: Option<Box<Learned>>,
    caller: oneshot::Sender<Reply>,
}

/// What its last round found out, which the next one expects.
pub(super) struct Learned {
    pub order: Option<Order>,
    pub owned: Option<i64>,
    pub now: DateTime<Utc>,
}

impl Pending {
    pub fn new(
        event_id: Uuid,
        command: Command,
        deadline: Instant,
    ) -> (Self, oneshot::Receiver<Reply>) {
        let (caller, reply) = oneshot::channel();
        let pending = Self {
            event_id,
            command,
            deadline,
            rounds: 0,
            conflicts: 0,
            needs_lock: false,
            asks_first: false,
            learned: None,
            caller,
        };
        (pending, reply)
    }

    pub fn answer(self, reply: Reply) {
        self.caller.send(reply).ok();
    }

    pub fn is_abandoned(&self) -> bool {
        self.caller.is_closed()
    }

    pub(super) fn learn(&mut self, truth: &Books) {
        self.learned = self.command.order_id().map(|id| {
            let (order, owned) = (truth.orders.get(&id), truth.owned.get(&BuyerId::of(id)));
            Box::new(Learned { order: order.cloned(), owned: owned.copied(), now: truth.now })
        });
    }
}

/// Where a command goes that has no answer yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Into the next round, with what it has learned.
    Round,
    /// Into its event's own lane, to be decided under the lock.
    Lock,
    /// Into its event's own lane, because something was in the way that may take a while to go.
    Later,
    /// Into the lane for buyers who have very many orders.
    PatientLane,
}

/// What became of a batch.
#[derive(Default)]
pub struct Results {
    pub answered: Vec<(Pending, Reply)>,
    pub again: Vec<(Pending, Next)>,
}

impl Results {
    pub(super) fn failed(batch: Vec<Pending>, fault: &Fault, wrote: bool) -> Self {
        let mut results = Self::default();
        batch.into_iter().for_each(|pending| results.fail(pending, fault, wrote));
        results
    }

    /// Whether nothing could be done, for something that was in the way.
    pub(super) fn is_stuck(&self) -> bool {
        self.answered.is_empty() && self.again.iter().all(|(_, next)| *next == Next::Later)
    }

    /// A refusal or a replay needs no lock, and so says nothing of the row.
    pub(super) fn wrote(&self) -> bool {
        self.answered.iter().any(|(_, it)| matches!(it, Ok(Answer::Placed(_) | Answer::Done(_))))
    }

    pub(super) fn lock_for(&mut self, mut pending: Pending) {
        pending.needs_lock = true;
        self.again.push((pending, Next::Lock));
    }

    /// For a command whose statement failed. `wrote` is whether that had a change of its.
    pub(super) fn fail(&mut self, mut pending: Pending, fault: &Fault, wrote: bool) {
        let fault = match fault {
            Fault::Busy(_) => return self.again.push((pending, Next::Later)),
            Fault::Conflict(_) | Fault::Unexpected(_) if pending.conflicts < MAX_CONFLICTS => {
                pending.conflicts += 1;
                return self.lock_for(pending);
            }
            // Any other command may be a repeat, of one that the standby has not confirmed yet.
            Fault::Unknown(cause) if !wrote && !pending.command.can_be_repeated() => {
                Fault::Unavailable(cause.clone())
            }
            fault => fault.clone(),
        };
        self.answered.push((pending, Err(fault)));
    }
}
