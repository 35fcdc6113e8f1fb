//! The orderings in which two buyers are made to meet. A is the one who is stopped.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use crate::lab::grade::{
    exam::{Company, Exam},
    ledger::Told,
    routine::Spot,
    tap::{Entry, Target},
    trial::{Buyer, Trial},
};

/// How long A is given to lose race after race, with all its backing off.
const LOSING_TIME: Duration = Duration::from_secs(3);

/// The instances of A, and of its rivals.
#[derive(Clone, Copy)]
pub struct Pair(pub usize, pub usize);

pub struct Race {
    pub trial: Trial,
    /// B was sold a ticket while A stood still.
    pub overtook: bool,
    /// All that was sent while A stood still.
    pub meanwhile: Vec<Entry>,
}

/// A stops at the spot, B goes as far as it can, and A goes on.
pub async fn overtake(
    exam: &Exam,
    pair: Pair,
    spot: &Spot,
    capacity: u32,
    enter_rival: fn(&mut Trial, usize) -> Buyer,
) -> anyhow::Result<Race> {
    let mut trial = Trial::open(exam, pair.0, capacity).await?;
    let (mut overtook, mut meanwhile) = (false, Vec::new());
    if let (mut first, Some(stop)) = trial.enter_until(pair.0, spot.target()).await? {
        let rival = enter_rival(&mut trial, pair.1);
        overtook = trial.follow(&rival, Company::Alone).await? == Ok(Told::Sold);
        meanwhile = exam.candidate.journal.since(rival.since);
        trial.lift(&mut first, stop);
    }
    trial.gather().await;
    trial.sell_out(pair.1).await?;
    Ok(Race { trial, overtook, meanwhile })
}

/// Each time that A comes back to the spot, a new rival overtakes it, up to `rivals` times.
pub async fn outrun(exam: &Exam, pair: Pair, spot: &Spot, rivals: u32) -> anyhow::Result<Trial> {
    let mut trial = Trial::open(exam, pair.0, rivals + 1).await?;
    let (mut first, mut stopped) = trial.enter_until(pair.0, spot.target()).await?;
    let (mut left, mut time_left) = (rivals, LOSING_TIME);
    while let Some(stop) = stopped.take() {
        let rival = trial.enter(pair.1);
        let overtook = trial.follow(&rival, Company::Alone).await? == Ok(Told::Sold);
        left -= 1;
        let trap = (overtook && left > 0).then(|| trial.trap(pair.0, spot.target()));
        trial.lift(&mut first, stop);
        let Some(trap) = trap else { break };
        let lifted = Instant::now();
        tokio::select! {
            stop = trap => stopped = stop.ok().inspect(|stop| trial.note_stop(&first, stop)),
            _ = first.told.clone() => {}
            () = sleep_until(lifted + time_left) => {}
        }
        time_left =
            time_left.saturating_sub(lifted.elapsed().saturating_sub(exam.routine.longest_pause));
    }
    trial.gather().await;
    Ok(trial)
}

/// A and B take turns, one statement each, until one of them is done or has to wait.
pub async fn take_turns(exam: &Exam, pair: Pair, capacity: u32) -> anyhow::Result<Trial> {
    let mut trial = Trial::open(exam, pair.0, capacity).await?;
    let any = || Target::AnyBut(exam.routine.background.clone());
    let text = |entry| exam.candidate.journal.entry(entry).statement.text.clone();
    let mut turns = std::collections::VecDeque::new();
    for instance in [pair.0, pair.1] {
        if let (buyer, Some(stop)) = trial.enter_until(instance, any()).await? {
            turns.push_back((buyer, stop));
        }
    }
    for _ in 0..exam.routine.spots.len() * 4 {
        let is_pair = turns.len() == 2;
        let Some((mut buyer, stop)) = turns.pop_front_if(|_| is_pair) else { break };
        let (trap, before) = (trial.trap(buyer.instance, any()), text(stop.entry));
        trial.lift(&mut buyer, stop);
        let Some(stop) = trial.catch(&buyer, trap).await? else { break };
        let is_polling = text(stop.entry) == before;
        turns.push_back((buyer, stop));
        if is_polling {
            break;
        }
    }
    for (mut buyer, stop) in turns {
        trial.lift(&mut buyer, stop);
    }
    trial.gather().await;
    trial.sell_out(pair.1).await?;
    Ok(trial)
}
