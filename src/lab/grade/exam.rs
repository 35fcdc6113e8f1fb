//! A candidate and its routine, and how to tell from them that a buyer can get no further.
//!
//! The answer only decides when a stopped sale is let go. If it comes too early a race is missed,
//! and if it comes too late time is lost. Neither can make a service give a wrong answer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    candidate::Candidate,
    routine::Routine,
    tap::{Entry, Kind},
};

const TICK: Duration = Duration::from_millis(10);
/// Silence counts once it is this much longer than a sale's own pauses.
const SILENCE: Duration = Duration::from_millis(80);

#[derive(Clone)]
pub struct Exam {
    pub candidate: Arc<Candidate>,
    pub routine: Arc<Routine>,
    /// Each purchase has an `Idempotency-Key`.
    pub with_keys: bool,
}

/// Who else is running on the instance. Its statements do not say whose they are.
#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    Alone,
    Others,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standstill {
    /// Postgres makes it wait for a lock, or it keeps asking for the same thing.
    Waiting,
    /// It sends nothing new, and its processes are asleep: on a mutex, say, or a subscription.
    Silent,
    /// It has been at work for longer than is worth waiting.
    Working,
}

impl Exam {
    /// The one on which rivals buy. Sales are stopped on the others, if there are any.
    pub fn last_instance(&self) -> usize {
        self.candidate.instances() - 1
    }

    /// Watches the instance's statements from this place in the journal on.
    pub async fn standstill(
        &self,
        instance: usize,
        since: usize,
        company: Company,
    ) -> anyhow::Result<Standstill> {
        let is_alone = company == Company::Alone;
        let silence = SILENCE + self.routine.longest_pause.mul_f32(1.5);
        let started = Instant::now();
        let limit = silence * 2 + Duration::from_secs(if is_alone { 5 } else { 1 });
        let (mut place, mut sent, mut running) = (since, HashMap::new(), Vec::new());
        let (mut is_polling, mut silent_for, mut seen_asleep) = (false, Duration::ZERO, 0);
        while started.elapsed() < limit {
            sleep(TICK).await;
            // Ticks are counted, not timed, so that they stretch when the machine is busy.
            silent_for += TICK;
            for Entry { statement, instance: sender, .. } in self.candidate.journal.since(place) {
                place += 1;
                if sender != instance {
                    continue;
                }
                let usual = self.routine.count(&statement.shape);
                let count = *sent.entry(statement.shape).and_modify(|n| *n += 1).or_insert(1);
                if count <= usual.unwrap_or(1) * if is_alone { 1 } else { 2 } + 1 {
                    running.push(place - 1);
                    silent_for = Duration::ZERO;
                } else {
                    is_polling |= usual.is_some();
                }
            }
            let (is_blocked, is_served) = self.in_the_servers(&mut running).await?;
            if is_alone && (is_blocked || (is_polling && started.elapsed() > SILENCE)) {
                return Ok(Standstill::Waiting);
            }
            if is_served {
                silent_for = Duration::ZERO;
            }
            let group = self.candidate.process_group(instance);
            let is_asleep = silent_for >= silence && !group.is_some_and(|group| group.is_working());
            // Twice, as it may have sent something just before it fell asleep.
            seen_asleep = if is_asleep { seen_asleep + 1 } else { 0 };
            if seen_asleep == 2 {
                return Ok(Standstill::Silent);
            }
        }
        Ok(Standstill::Working)
    }

    /// Keeps the places of the statements that are still running. Returns whether one that belongs
    /// to a sale waits for a lock, and whether a server is working on one.
    async fn in_the_servers(&self, running: &mut Vec<usize>) -> anyhow::Result<(bool, bool)> {
        let journal = &self.candidate.journal;
        running.retain(|place| journal.entry(*place).is_running());
        let backends: Vec<i32> = running.iter().filter_map(|p| journal.entry(*p).backend).collect();
        let blocked = match backends.is_empty() {
            true => Vec::new(),
            false => self.candidate.blocked(&backends).await?,
        };
        let (mut is_blocked, mut is_served) = (false, false);
        for place in running {
            let mut entry = journal.entry(*place);
            if entry.is_running() && entry.backend.is_some_and(|pid| blocked.contains(&pid)) {
                entry.waited |= entry.statement.matters();
                is_blocked |= self.routine.count(&entry.statement.shape).is_some();
            } else {
                is_served |= entry.statement.kind != Kind::Wait;
            }
        }
        Ok((is_blocked, is_served))
    }
}
