//! Stopping many sales at once, each on an event of its own, so that they share one long wait.
//!
//! Stopped sales can get in each other's way, through a lock on everything, a small pool or a
//! single thread. One that is kept from its spot goes into the next wave. And a failure only counts
//! once it has happened again with no other sale about.

use std::collections::VecDeque;

use futures_util::FutureExt;

use crate::lab::grade::{
    exam::Exam,
    routine::Spot,
    tap::Stop,
    trial::{Buyer, Trial},
};

/// A sale to stop. What the check then does to it is in `manner`.
#[derive(Clone, Copy)]
pub struct Case<'a, M> {
    pub spot: &'a Spot,
    pub capacity: u32,
    pub manner: M,
    room: Room,
}

/// What a sale has to itself.
#[derive(Clone, Copy, PartialEq)]
enum Room {
    Event,
    Instance,
    Service,
}

impl<'a, M> Case<'a, M> {
    pub fn new(spot: &'a Spot, capacity: u32, manner: M) -> Self {
        Self { spot, capacity, manner, room: Room::Event }
    }

    /// In a wave of its own.
    pub fn alone(self) -> Self {
        Self { room: Room::Service, ..self }
    }
}

pub struct Placed<'a, M> {
    pub case: Case<'a, M>,
    pub trial: Trial,
    pub buyer: Buyer,
    /// Until the check lifts it.
    pub stop: Option<Stop>,
    entry: usize,
    pub result: Played<'a, M>,
}

impl<M> Placed<'_, M> {
    pub fn lift(&mut self) {
        if let Some(stop) = self.stop.take() {
            self.trial.lift(&mut self.buyer, stop);
        }
    }
}

pub enum Played<'a, M> {
    NotYet,
    Passed,
    /// It passed, and shows that another case is worth trying.
    Suggests(Case<'a, M>),
    Failed,
}

/// `play` gets each wave, in the order of the cases, and sets the results. Returns the failure.
pub async fn run<'a, M: Copy>(
    exam: &Exam,
    mut cases: VecDeque<Case<'a, M>>,
    play: impl AsyncFn(&mut [Placed<'a, M>]) -> anyhow::Result<()>,
) -> anyhow::Result<Option<Placed<'a, M>>> {
    while !cases.is_empty() {
        if !exam.candidate.is_whole() {
            exam.candidate.start_afresh().await?;
        }
        let (mut wave, kept_out) = place(exam, &mut cases).await?;
        if !wave.is_empty() {
            play(&mut wave).await?;
        }
        for mut trial in kept_out {
            trial.gather().await;
        }
        for placed in wave.into_iter().rev() {
            let case = placed.case;
            let was_disturbed = exam.candidate.journal.entry(placed.entry).pushed_through;
            match placed.result {
                Played::Failed if case.room == Room::Service => return Ok(Some(placed)),
                Played::Failed => cases.push_front(case.alone()),
                Played::NotYet => cases.push_back(case),
                _ if was_disturbed && case.room == Room::Event => {
                    cases.push_back(Case { room: Room::Instance, ..case });
                }
                Played::Suggests(next) => cases.push_back(next),
                Played::Passed => {}
            }
        }
    }
    Ok(None)
}

/// Takes as many cases as can be stopped together. Also returns the trials that were kept out.
async fn place<'a, M: Copy>(
    exam: &Exam,
    cases: &mut VecDeque<Case<'a, M>>,
) -> anyhow::Result<(Vec<Placed<'a, M>>, Vec<Trial>)> {
    let mut hosts: VecDeque<usize> = (0..exam.last_instance().max(1)).collect();
    // A stopped sale might keep an event from being created, so all are created first.
    let mut trials = VecDeque::new();
    for (index, case) in cases.iter().enumerate() {
        trials.push_back(Trial::open(exam, hosts[index % hosts.len()], case.capacity).await?);
        if case.room == Room::Service {
            break;
        }
    }
    let (mut wave, mut kept_out, mut later) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(host) = hosts.pop_front()
        && let Some(mut trial) = trials.pop_front()
        && let Some(case) = cases.pop_front_if(|case| case.room != Room::Service || wave.is_empty())
    {
        match trial.enter_until(host, case.spot.target()).await? {
            (buyer, Some(stop)) => {
                hosts.extend((case.room == Room::Event).then_some(host));
                let (entry, stop) = (stop.entry, Some(stop));
                wave.push(Placed { case, trial, buyer, stop, entry, result: Played::NotYet });
            }
            // This sale does not come by that spot.
            (buyer, None) if wave.is_empty() || buyer.told.clone().now_or_never().is_some() => {
                trial.gather().await;
                hosts.push_back(host);
            }
            (_, None) => {
                later.push(case);
                kept_out.push(trial);
            }
        }
    }
    later.into_iter().rev().for_each(|case| cases.push_front(case));
    Ok((wave, kept_out))
}
