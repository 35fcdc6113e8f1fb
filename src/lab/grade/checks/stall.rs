//! `stall`: one sale stands still for a long time, before each of its statements in turn.

use std::{cell::Cell, collections::VecDeque};

use futures_util::{FutureExt, future::try_join_all};
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::{
    diagnose::diagnose,
    race::Pair,
    waves::{self, Case, Placed, Played},
};
use crate::lab::{
    grade::{
        candidate::TRIES,
        cause::{Cause, Failure, Finding},
        exam::{Company, Exam},
        ledger::{Told, Wrong},
        routine::Spot,
        tap::{Kind, Stop},
        trial::{Buyer, Trial},
    },
    words::counted,
};

const IN_DOUBT: &str = ", and then got an error, which may hide a sale";

#[derive(Clone, Copy)]
enum Manner<'a> {
    /// Rivals go after this many tickets while A stands still.
    Rivals(u32),
    /// A stands before what may be the release of a lock. Then B is stopped at this spot, between
    /// its read and its write, and A goes on. If that frees B's lock, C gets in.
    LateRelease(&'a Spot),
}

pub async fn check(exam: &Exam) -> anyhow::Result<Finding> {
    let statements = exam.routine.statements();
    let mut cases: VecDeque<_> =
        statements.iter().map(|spot| Case::new(spot, 2, Manner::Rivals(2))).collect();
    if let Some(release) = statements.iter().rfind(|spot| spot.kind == Kind::Write)
        && let Some(gap) = exam.routine.gap_before(release)
    {
        cases.push_back(Case::new(release, 2, Manner::LateRelease(gap)).alone());
    }
    let stall = humantime::format_duration(exam.candidate.stall);
    let is_in_doubt = Cell::new(false);
    let failed = waves::run(exam, cases, async |wave| {
        play(exam, wave).await?;
        let is_unknown =
            |placed: &Placed<_>| placed.trial.ledger().purchases[0].told == Told::Unknown;
        is_in_doubt.set(is_in_doubt.get() || wave.iter().any(is_unknown));
        Ok(())
    });
    let Some(Placed { case, trial, .. }) = failed.await? else {
        let places = counted(statements.len(), "statement");
        let doubt = if is_in_doubt.get() { IN_DOUBT } else { "" };
        return Ok(Finding::Passed(format!(
            "A sale stood still for up to {stall} at {places}{doubt}."
        )));
    };
    let when = "when one sale stood still";
    let before = exam.routine.before(case.spot).pop();
    let (racy_spot, cause) = match (case.manner, trial.wrong()) {
        (_, Some(Wrong::Refused { .. })) => {
            return Ok(Finding::Failed(Failure::new(&trial, when, Cause::GaveUp)));
        }
        (Manner::Rivals(_), _) => (case.spot, Cause::LeaseTooShort),
        (Manner::LateRelease(gap), _) if before.is_some_and(|spot| spot.kind == Kind::Read) => {
            (gap, Cause::CheckThenRelease)
        }
        (Manner::LateRelease(gap), _) => (gap, Cause::ReleasedAnothersLock),
    };
    let mut failure = Failure::new(&trial, when, cause);
    // If a short stop does the same, then the length of this one is not to blame.
    failure.cause =
        diagnose(exam, Pair(0, exam.last_instance()), racy_spot).await?.unwrap_or(cause);
    Ok(Finding::Failed(failure))
}

async fn play(exam: &Exam, wave: &mut [Placed<'_, Manner<'_>>]) -> anyhow::Result<()> {
    let deadline = Instant::now() + exam.candidate.stall;
    try_join_all(wave.iter_mut().map(|placed| stand_still(exam, placed, deadline))).await?;
    // Last first: a sale that has come further may hold what the others need.
    for placed in wave.iter_mut().rev().filter(|placed| placed.stop.is_some()) {
        let stall = humantime::format_duration(exam.candidate.stall);
        placed.trial.remark(format!("A has stood still for {stall}"));
        // The first rival may have given up, or be sleeping through its chance.
        if let (Manner::Rivals(wanted), None) = (placed.case.manner, placed.trial.wrong()) {
            let late = placed.trial.enter_queue(exam.last_instance(), wanted);
            placed.trial.follow(&late, Company::Others).await?.ok();
        }
        placed.lift();
        placed.trial.follow(&placed.buyer, Company::Others).await?.ok();
    }
    for Placed { case, trial, result, .. } in wave {
        trial.gather().await;
        trial.sell_out(exam.last_instance()).await?;
        *result = match (case.manner, trial.ledger().purchases[0].told) {
            _ if trial.wrong().is_some() => Played::Failed,
            // A was rightly refused. Would it be refused with tickets left, too?
            (Manner::Rivals(2), Told::SoldOut) => {
                Played::Suggests(Case::new(case.spot, 4, Manner::Rivals(1)))
            }
            _ => Played::Passed,
        };
    }
    Ok(())
}

/// Ends the stall early once the others have got past A, as no lease is then left to run out.
/// That also keeps A's own timeouts from saving it.
async fn stand_still(
    exam: &Exam,
    placed: &mut Placed<'_, Manner<'_>>,
    deadline: Instant,
) -> anyhow::Result<()> {
    match placed.case.manner {
        Manner::Rivals(wanted) => {
            let rivals = placed.trial.enter_queue(exam.last_instance(), wanted);
            match timeout_at(deadline, rivals.told).await {
                Ok(Told::Sold) => placed.lift(),
                _ => sleep_until(deadline).await,
            }
        }
        Manner::LateRelease(gap) => {
            let Some((mut second, stop)) = reach(exam, &mut placed.trial, gap, deadline).await?
            else {
                return Ok(());
            };
            placed.lift();
            // A may have answered already, so only its silence shows that the release is done.
            exam.standstill(placed.buyer.instance, placed.buyer.since, Company::Others).await?;
            let third = placed.trial.enter(placed.buyer.instance);
            placed.trial.follow(&third, Company::Alone).await?.ok();
            placed.trial.lift(&mut second, stop);
        }
    }
    Ok(())
}

/// Sends rivals until one is stopped at the spot, which may take until a lease has run out.
async fn reach(
    exam: &Exam,
    trial: &mut Trial,
    spot: &Spot,
    deadline: Instant,
) -> anyhow::Result<Option<(Buyer, Stop)>> {
    let mut trap = trial.trap(exam.last_instance(), spot.target());
    let mut rival = trial.enter(exam.last_instance());
    while Instant::now() < deadline {
        if let Ok(stop) = timeout(exam.candidate.stall / TRIES as u32, &mut trap).await {
            let stop = stop?;
            trial.note_stop(&rival, &stop);
            return Ok(Some((rival, stop)));
        }
        if rival.told.clone().now_or_never() == Some(Told::Unknown) {
            rival = trial.enter(exam.last_instance());
        }
    }
    rival.since = exam.candidate.journal.end();
    Ok(trial.catch(&rival, trap).await?.map(|stop| (rival, stop)))
}
