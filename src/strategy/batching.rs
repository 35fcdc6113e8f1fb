//! Between the `batch` strategy and its queues: joining a batch, and sorting out its answers.

use prometheus_client::metrics::histogram::Histogram;
use uuid::Uuid;

use super::{DEFAULT, Outcome, Sale, Session, batch::sell_together};
use crate::{
    domain::{Answer, Books, Decision, Request, Stock, decide},
    fault::Fault,
    lanes::{Lane, Replies, Work},
    store::Db,
};

pub struct Batches {
    pub sizes: Histogram,
}

impl Work for Batches {
    type Request = Request;
    type Reply = Answer;
    const FIRST_LANE: Lane = Lane::Free;

    async fn run(&self, db: Db, groups: &[&[&Request]]) -> Result<Replies<Answer>, Fault> {
        self.sizes.observe(groups.iter().map(|group| group.len()).sum::<usize>() as f64);
        sell_together(&mut Session::new(db), groups).await
    }
}

pub async fn join_next_batch(sale: &Sale) -> Outcome {
    match sale.stepper {
        None => {
            sale.shop.batches.submit(sale.event_id(), sale.request.clone(), sale.deadline).await
        }
        // Boxed, to keep the future of an ordinary sale small.
        Some(_) => Box::pin(batch_of_one(sale)).await,
    }
}

/// A stepped buyer is a batch by itself, so that its pauses hold nobody else up.
async fn batch_of_one(sale: &Sale) -> Outcome {
    let mut db = sale.connect().await?;
    loop {
        let replies = sell_together(&mut db, &[&[&sale.request]]).await?;
        if let Some(reply) = replies.into_iter().flatten().flatten().next() {
            return reply;
        }
        db.begin("BEGIN").await?;
        db.lock(sale, "SELECT FROM events WHERE id = $1 FOR NO KEY UPDATE").await?;
    }
}

/// Requests come here first when their event's strategy is not known, and some have to go on.
fn belongs_here(request: &Request, stock: &Stock) -> bool {
    stock.strategy_for(request) == DEFAULT.name
}

/// A decision for each group whose event exists.
pub fn decide_each(books: Vec<Option<Books>>, groups: &[&[&Request]]) -> Vec<Option<Decision>> {
    let decide_group = |books: Books, group: &[&Request]| {
        let ours: Vec<&Request> =
            group.iter().copied().filter(|request| belongs_here(request, &books.stock)).collect();
        decide(books, &ours)
    };
    books.into_iter().zip(groups).map(|(books, group)| Some(decide_group(books?, group))).collect()
}

/// If an event's write did not land, its refusals are void too: they counted on those sales.
pub fn replies(
    decisions: Vec<Option<Decision>>,
    groups: &[&[&Request]],
    mut written: Vec<Uuid>,
) -> Replies<Answer> {
    written.sort_unstable();
    let reply_to_group = |(decision, group): (Option<Decision>, &&[&Request])| {
        let Some(decision) = decision else {
            return Some(vec![Err(Fault::NoSuchEvent); group.len()]);
        };
        if decision.sells() && written.binary_search(&decision.seen.event_id).is_err() {
            return None;
        }
        let mut answers = decision.answers.into_iter();
        let reply = |request: &&Request| {
            let answer = if belongs_here(request, &decision.seen) { answers.next() } else { None };
            answer.ok_or_else(|| Fault::OtherStrategy(decision.seen.strategy.clone()))
        };
        Some(group.iter().map(reply).collect())
    };
    decisions.into_iter().zip(groups).map(reply_to_group).collect()
}
