//! One new event, and the moves that checks are made of: send a buyer, stop it, let it go on.

use std::sync::Arc;

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    candidate::{BETWEEN_TRIES, PATIENCE, TRIES},
    exam::{Company, Exam, Standstill},
    ledger::{Ledger, Told, Wrong},
    story::{Line, Note, Record},
    tap::{Stop, Target},
    till::Till,
};

/// Somebody on the way to an answer.
#[derive(Clone)]
pub struct Buyer {
    pub instance: usize,
    /// Its first purchase's place in the ledger.
    pub purchase: usize,
    /// Where the journal ended when it set out, or was last let go.
    pub since: usize,
    pub told: Shared<BoxFuture<'static, Told>>,
}

pub struct Trial {
    till: Arc<Till>,
    /// Where the journal ended when the event was there.
    since: usize,
    buyers: Vec<Buyer>,
    notes: Vec<Note>,
    /// The statements of this many purchases are worth showing. The rest only count the tickets.
    cast: usize,
}

impl Trial {
    pub async fn open(exam: &Exam, instance: usize, capacity: u32) -> anyhow::Result<Self> {
        let till = Till::open(exam, instance, capacity).await?;
        let since = exam.candidate.journal.end();
        Ok(Self { till, since, buyers: vec![], notes: vec![], cast: usize::MAX })
    }

    pub fn ledger(&self) -> Ledger {
        self.till.ledger.lock().clone()
    }

    pub fn wrong(&self) -> Option<Wrong> {
        self.till.ledger.lock().wrong()
    }

    /// A new buyer, who asks for one ticket.
    pub fn enter(&mut self, instance: usize) -> Buyer {
        self.set_out(instance, |till| till.buy(instance, 1, false))
    }

    /// The first buyer's request, sent once more.
    pub fn enter_again(&mut self, instance: usize) -> Buyer {
        self.set_out(instance, |till| till.buy(instance, 1, true))
    }

    /// New buyers, one after the other, until `wanted` tickets are sold or one gets none.
    pub fn enter_queue(&mut self, instance: usize, wanted: u32) -> Buyer {
        self.set_out(instance, |till| {
            let (first, till) = (till.buy(instance, 1, false), till.clone());
            async move {
                let mut told = first.await;
                for _ in 1..wanted {
                    if told == Told::Sold {
                        told = till.buy(instance, 1, false).await;
                    }
                }
                told
            }
        })
    }

    fn set_out<F: Future<Output = Told> + Send + 'static>(
        &mut self,
        instance: usize,
        buy: impl FnOnce(&Arc<Till>) -> F,
    ) -> Buyer {
        let purchase = self.till.ledger.lock().purchases.len();
        let since = self.till.exam.candidate.journal.end();
        let task = AbortOnDropHandle::new(tokio::spawn(buy(&self.till)));
        let told = task.map(|told| told.unwrap_or(Told::Unknown)).boxed().shared();
        let buyer = Buyer { instance, purchase, since, told };
        self.buyers.push(buyer.clone());
        buyer
    }

    pub fn trap(&self, instance: usize, target: Target) -> oneshot::Receiver<Stop> {
        self.till.exam.candidate.journal.trap(instance, target)
    }

    /// Sends a new buyer as far as the target. There is no stop if it did not get there.
    pub async fn enter_until(
        &mut self,
        instance: usize,
        target: Target,
    ) -> anyhow::Result<(Buyer, Option<Stop>)> {
        let trap = self.trap(instance, target);
        let buyer = self.enter(instance);
        let stop = self.catch(&buyer, trap).await?;
        Ok((buyer, stop))
    }

    /// An answer does not end the wait, as a service may well unlock or commit after it.
    pub async fn catch(
        &mut self,
        buyer: &Buyer,
        trap: oneshot::Receiver<Stop>,
    ) -> anyhow::Result<Option<Stop>> {
        let exam = self.till.exam.clone();
        let standstill = || exam.standstill(buyer.instance, buyer.since, Company::Alone);
        let stop = tokio::select! {
            biased;
            stop = trap => stop?,
            ended = standstill() => return ended.map(|_| None),
        };
        let has_run = async {
            while exam.candidate.journal.entry(stop.entry).is_running() {
                sleep(BETWEEN_TRIES / 100).await;
            }
        };
        tokio::select! {
            biased;
            () = has_run => {}
            ended = standstill() => drop(ended?),
        }
        self.note_stop(buyer, &stop);
        Ok(Some(stop))
    }

    pub fn note_stop(&mut self, buyer: &Buyer, stop: &Stop) {
        let (purchase, before_commit) = (buyer.purchase, stop.before_commit);
        self.notes.push(Note::Stopped { purchase, entry: stop.entry, before_commit });
    }

    pub fn lift(&mut self, buyer: &mut Buyer, stop: Stop) {
        let journal = &self.till.exam.candidate.journal;
        let is_abandoned = journal.entry(stop.entry).closed;
        self.till.ledger.lock().abandoned += u32::from(is_abandoned);
        buyer.since = journal.end();
        self.notes.push(Note::Lifted { entry: stop.entry, at: Instant::now() });
    }

    /// Something that happens to the buyers, for the timeline.
    pub fn remark(&mut self, text: String) {
        self.notes.push(Note::Remark { text, at: Instant::now() });
    }

    /// Waits for the buyer's answer, or until it can get no further.
    pub async fn follow(
        &self,
        buyer: &Buyer,
        company: Company,
    ) -> anyhow::Result<Result<Told, Standstill>> {
        tokio::select! {
            biased;
            told = buyer.told.clone() => Ok(Ok(told)),
            standstill = self.till.exam.standstill(buyer.instance, buyer.since, company) => {
                Ok(Err(standstill?))
            }
        }
    }

    /// Waits for everybody. Whoever takes too long stays unknown.
    pub async fn gather(&mut self) {
        timeout(PATIENCE, join_all(self.buyers.iter().map(|buyer| buyer.told.clone()))).await.ok();
    }

    /// One purchase, and its answer.
    pub async fn try_buying(&self, instance: usize, quantity: u32) -> anyhow::Result<Told> {
        let patience = self.till.exam.candidate.stall + PATIENCE;
        let told = timeout(patience, self.till.buy(instance, quantity, false)).await;
        told.map_err(|_| self.till.complaint(instance))
    }

    /// Sends new buyers until one has a clear answer.
    pub async fn buy(&self, instance: usize, quantity: u32) -> anyhow::Result<Told> {
        // After a collision, a lock may be left to expire.
        let stall =
            if self.buyers.is_empty() { BETWEEN_TRIES } else { self.till.exam.candidate.stall };
        let (give_up, mut tries) = (Instant::now() + stall, 0);
        while tries < TRIES {
            match self.try_buying(instance, quantity).await? {
                Told::Unknown => sleep(BETWEEN_TRIES).await,
                clear => return Ok(clear),
            }
            tries += usize::from(Instant::now() > give_up);
        }
        Err(self.till.complaint(instance))
    }

    /// Buys what is left, one ticket at a time. That is how a lost or a doubled ticket shows.
    pub async fn sell_out(&mut self, instance: usize) -> anyhow::Result<()> {
        self.cast = self.till.ledger.lock().purchases.len();
        while self.wrong().is_none() && self.buy(instance, 1).await? == Told::Sold {}
        Ok(())
    }

    pub fn timeline(&self) -> Vec<Line> {
        let Till { exam, event, .. } = &*self.till;
        Record {
            event,
            ledger: &self.ledger(),
            routine: &exam.routine,
            entries: &exam.candidate.journal.since(self.since),
            first_entry: self.since,
            notes: &self.notes,
            cast: self.cast,
        }
        .tell()
    }
}
