//! Learning a service's routine, before any check.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use crate::lab::grade::{
    candidate::Candidate,
    exam::{Company, Exam},
    routine::{Rehearsal, Routine},
    trial::Trial,
};

const REHEARSALS: usize = 3;

pub async fn rehearse(candidate: &Arc<Candidate>, with_keys: bool) -> anyhow::Result<Exam> {
    let exam = Exam { candidate: candidate.clone(), routine: Arc::default(), with_keys };
    // A first sale is unlike the rest: it connects, loads scripts and looks up types.
    for instance in (0..candidate.instances()).rev() {
        sell_one(&exam, instance).await?;
    }
    let (mut rehearsals, started) = (Vec::new(), Instant::now());
    for _ in 0..REHEARSALS {
        rehearsals.push(sell_one(&exam, 0).await?);
    }
    // Whatever comes so often that it fell into every rehearsal falls into this time too.
    let since = candidate.journal.end();
    sleep(started.elapsed() * 2 / REHEARSALS as u32).await;
    let routine = Routine::learn(&rehearsals, &candidate.journal.since(since));
    Ok(Exam { routine: routine.into(), ..exam })
}

async fn sell_one(exam: &Exam, instance: usize) -> anyhow::Result<Rehearsal> {
    let trial = Trial::open(exam, instance, 2).await?;
    let since = exam.candidate.journal.end();
    trial.buy(instance, 1).await?;
    let answered = Instant::now();
    // It may unlock or commit after it has answered.
    exam.standstill(instance, since, Company::Others).await?;
    // Only the try that got the clear answer counts.
    let sent = trial.ledger().purchases.last().map_or(answered, |purchase| purchase.sent);
    let mut entries = exam.candidate.journal.since(since);
    entries.retain(|entry| entry.instance == instance && entry.arrived >= sent);
    Ok(Rehearsal { sent, answered, entries })
}
