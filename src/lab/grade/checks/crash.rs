//! `crash`: an instance is killed before each statement of a sale in turn, and another sells on.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::waves::{self, Case, Placed, Played};
use crate::lab::{
    grade::{
        candidate::{BETWEEN_TRIES, PATIENCE, TRIES},
        cause::{Cause, Failure, Finding},
        exam::{Company, Exam, Standstill},
        ledger::{Told, Wrong},
        trial::Trial,
    },
    words::counted,
};

/// The dead buyer may have taken one. The others must still be sold.
const TICKETS: u32 = 3;
/// For the servers to notice the death, on top of `--stall`.
const GRACE: Duration = Duration::from_millis(300);
/// How much longer a buyer may take who is silent, and so gives no proof of being shut out.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(5);

pub async fn check(exam: &Exam) -> anyhow::Result<Finding> {
    let statements = exam.routine.statements();
    let cases = statements.iter().map(|spot| Case::new(spot, TICKETS, ())).collect();
    let Some(Placed { trial, .. }) =
        waves::run(exam, cases, async |wave| play(exam, wave).await).await?
    else {
        let places = counted(statements.len(), "statement");
        return Ok(Finding::Passed(format!(
            "An instance was killed at {places}, and selling went on."
        )));
    };
    let when = "after an instance was killed";
    let was_sold = trial.ledger().purchases[0].told == Told::Sold;
    Ok(Finding::Failed(match trial.wrong() {
        Some(Wrong::Oversold { .. }) if was_sold => {
            Failure::new(&trial, when, Cause::SoldBeforeStored)
        }
        Some(Wrong::Oversold { .. }) => Failure::new(&trial, when, Cause::StockNotChecked),
        Some(Wrong::Refused { .. }) => Failure::new(&trial, when, Cause::LockOutlivesHolder),
        None => Failure {
            symptom: format!(
                "Selling had not resumed {} {when}",
                humantime::format_duration(exam.candidate.stall)
            ),
            cause: Cause::LockOutlivesHolder,
            timeline: trial.timeline(),
        },
    }))
}

async fn play(exam: &Exam, wave: &mut [Placed<'_, ()>]) -> anyhow::Result<()> {
    let (candidate, survivor) = (&exam.candidate, exam.last_instance());
    for Placed { trial, buyer, stop, .. } in wave.iter_mut() {
        stop.iter().for_each(|stop| candidate.journal.entry(stop.entry).doomed = true);
        trial.remark(format!("instance {} is killed", buyer.instance + 1));
    }
    (0..survivor.max(1)).for_each(|instance| candidate.kill(instance));
    if survivor == 0 {
        candidate.launch(survivor).await?;
    }
    let deadline = Instant::now() + candidate.stall + GRACE;
    // Last first: a sale that had come further may have held what the others need.
    for Placed { trial, result, .. } in wave.iter_mut().rev() {
        let has_resumed = resumes(exam, trial, deadline).await?;
        if has_resumed {
            trial.sell_out(survivor).await?;
        }
        if !has_resumed || trial.wrong().is_some() {
            *result = Played::Failed;
            break;
        }
        *result = Played::Passed;
    }
    Ok(())
}

/// Whether a buyer gets a clear answer. The deadline alone does not decide that it does not: the
/// service must then be seen to ask in vain, to turn buyers away, or to sleep.
async fn resumes(exam: &Exam, trial: &mut Trial, deadline: Instant) -> anyhow::Result<bool> {
    let survivor = exam.last_instance();
    let mut buyer = trial.enter(survivor);
    while let Ok(told) = timeout_at(deadline, buyer.told.clone()).await
        && Instant::now() < deadline
    {
        if told != Told::Unknown {
            return Ok(true);
        }
        sleep(exam.candidate.stall / TRIES as u32).await;
        buyer = trial.enter(survivor);
    }
    buyer.since = exam.candidate.journal.end();
    let (started, mut turned_away, mut is_alone) = (Instant::now(), 0, true);
    let doubt = BENEFIT_OF_DOUBT + exam.routine.longest_pause * 2;
    loop {
        let outcome = trial.follow(&buyer, Company::Alone).await?;
        if trial.ledger().purchases[1..].iter().any(|purchase| purchase.told != Told::Unknown) {
            return Ok(true);
        }
        match outcome {
            Ok(_) if turned_away == TRIES => return Ok(false),
            Ok(_) => {
                turned_away += 1;
                sleep(BETWEEN_TRIES).await;
                buyer = trial.enter(survivor);
            }
            Err(Standstill::Waiting) if is_alone => return Ok(false),
            Err(Standstill::Working) if started.elapsed() < PATIENCE => {}
            Err(_) if started.elapsed() > doubt => return Ok(false),
            // This buyer may be waiting for word from the dead. A new one would find the lock free.
            Err(_) if is_alone && started.elapsed() > doubt / 3 => {
                is_alone = false;
                buyer = trial.enter(survivor);
            }
            Err(_) => {}
        }
    }
}
