//! Buying tickets for one event, and writing each purchase into its ledger.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    candidate::answer,
    exam::Exam,
    ledger::{Ledger, Purchase, Told, letter},
    routes::Call,
};

static BUYERS: AtomicU32 = AtomicU32::new(1);

pub struct Till {
    pub exam: Exam,
    pub event: Value,
    pub ledger: Mutex<Ledger>,
    /// The latest request with no clear answer, and what came instead.
    unclear: Mutex<Option<(Call, String)>>,
}

impl Till {
    /// Creates the event.
    pub async fn open(exam: &Exam, instance: usize, capacity: u32) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            exam: exam.clone(),
            event: exam.candidate.create_event(instance, capacity).await?,
            ledger: Mutex::new(Ledger { capacity, abandoned: 0, purchases: Vec::new() }),
            unclear: Mutex::default(),
        }))
    }

    /// The error for a service that keeps giving no clear answer.
    pub fn complaint(&self, instance: usize) -> anyhow::Error {
        let expected = "a purchase must be answered with sold (2xx) or sold out (409)";
        match &*self.unclear.lock() {
            Some((call, answer)) => self.exam.candidate.complaint(instance, expected, call, answer),
            None => anyhow::anyhow!(expected),
        }
    }

    /// It is in the ledger when this returns. With `again`, it is the first purchase once more.
    pub fn buy(
        self: &Arc<Self>,
        instance: usize,
        quantity: u32,
        again: bool,
    ) -> impl Future<Output = Told> + Send + use<> {
        let mut ledger = self.ledger.lock();
        let place = ledger.purchases.len();
        let (buyer, buyer_number) = match ledger.purchases.first().filter(|_| again) {
            Some(first) => (first.buyer.clone(), first.buyer_number),
            None => {
                let number = BUYERS.fetch_add(1, Relaxed);
                (format!("{}{number:04}", letter(place)), number)
            }
        };
        let candidate = &self.exam.candidate;
        let call = candidate.routes.purchase(&self.event, &buyer, buyer_number, quantity);
        let key = format!("00000000-0000-4000-8000-{buyer_number:012}");
        let reply = candidate.send(instance, &call, self.exam.with_keys.then_some(&key));
        ledger.purchases.push(Purchase {
            buyer,
            buyer_number,
            instance,
            quantity,
            sent: Instant::now(),
            answered: None,
            told: Told::Unknown,
            status: None,
        });
        *self.unclear.lock() = Some((call.clone(), "none came in time".into()));
        let till = self.clone();
        async move {
            let reply = reply.await;
            let told = reply.as_ref().map_or(Told::Unknown, |r| till.exam.candidate.routes.told(r));
            if told == Told::Unknown {
                *till.unclear.lock() = Some((call, answer(&reply)));
            }
            let purchase = &mut till.ledger.lock().purchases[place];
            (purchase.answered, purchase.told) = (Some(Instant::now()), told);
            purchase.status = reply.ok().map(|reply| reply.status);
            told
        }
    }
}
