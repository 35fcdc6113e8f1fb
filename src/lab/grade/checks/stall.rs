//! `stall`: one sale stands still for a long time, before each of its statements in turn.

use std::{cell::Cell, collections::VecDeque, future::pending};

use futures_util::FutureExt;
use tokio::time::timeout;

use super::{
    diagnose::diagnose,
    race::Pair,
    waves::{self, Case, Placed, Played},
};
use crate::lab::{
    grade::{
        cause::{Cause, Failure, Finding},
        exam::{Company, Exam},
        ledger::{Told, Wrong},
        routine::Spot,
        tap::Kind,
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
        cases.push_back(Case::new(release, 2, Manner::LateRelease(gap)));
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
    let before = exam.routine.before(case.spot).pop();
    let (racy_spot, cause) = match (case.manner, trial.wrong()) {
        (_, Some(Wrong::Refused { .. })) => (case.spot, Cause::GaveUp),
        (Manner::Rivals(_), _) => (case.spot, Cause::LeaseTooShort),
        (Manner::LateRelease(gap), _) if before.is_some_and(|spot| spot.kind == Kind::Read) => {
            (gap, Cause::CheckThenRelease)
        }
        (Manner::LateRelease(gap), _) => (gap, Cause::ReleasedAnothersLock),
    };
    let mut failure = Failure::new(&trial, "when one sale stood still", cause);
    // If a short stop does the same, then the length of this one is not to blame.
    failure.cause =
        diagnose(exam, Pair(0, exam.last_instance()), racy_spot).await?.unwrap_or(cause);
    Ok(Finding::Failed(failure))
}

async fn play(exam: &Exam, wave: &mut [Placed<'_, Manner<'_>>]) -> anyhow::Result<()> {
    let (other, stall) = (exam.last_instance(), exam.candidate.stall);
    let rivals: Vec<_> = wave
        .iter_mut()
        .map(|placed| match placed.case.manner {
            Manner::Rivals(wanted) => Some(placed.trial.enter_queue(other, wanted)),
            Manner::LateRelease(_) => None,
        })
        .collect();
    // Once the rivals have all that they came for, no lease is left to run out.
    let all_served = async {
        for rival in &rivals {
            match rival {
                Some(rival) if rival.told.clone().await == Told::Sold => {}
                _ => pending().await,
            }
        }
    };
    if timeout(stall, all_served).await.is_err() {
        let remark = format!("A has stood still for {}", humantime::format_duration(stall));
        wave.iter_mut().for_each(|placed| placed.trial.remark(remark.clone()));
    }
    // Last first: a sale that has come further may hold what the others need.
    for (placed, rival) in wave.iter_mut().zip(&rivals).rev() {
        let (Manner::Rivals(wanted), Some(rival)) = (placed.case.manner, rival) else { continue };
        // The first rival may have given up, or be sleeping through its chance.
        if rival.told.clone().now_or_never() != Some(Told::Sold) && placed.trial.wrong().is_none() {
            let late = placed.trial.enter_queue(other, wanted);
            placed.trial.follow(&late, Company::Others).await?.ok();
        }
        go_on(placed).await?;
    }
    for placed in wave.iter_mut() {
        if let Manner::LateRelease(gap) = placed.case.manner {
            release_late(exam, placed, gap).await?;
        }
    }
    for Placed { case, trial, result, .. } in wave {
        trial.gather().await;
        trial.sell_out(other).await?;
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

async fn go_on(placed: &mut Placed<'_, Manner<'_>>) -> anyhow::Result<()> {
    if let Some(stop) = placed.stop.take() {
        placed.trial.lift(&mut placed.buyer, stop);
    }
    placed.trial.follow(&placed.buyer, Company::Others).await.map(drop)
}

async fn release_late(
    exam: &Exam,
    placed: &mut Placed<'_, Manner<'_>>,
    gap: &Spot,
) -> anyhow::Result<()> {
    let other = exam.last_instance();
    exam.standstill(other, exam.candidate.journal.end(), Company::Others).await?;
    let (mut second, stop) = placed.trial.enter_until(other, gap.target()).await?;
    go_on(placed).await?;
    if let Some(stop) = stop {
        let third = placed.trial.enter(placed.buyer.instance);
        placed.trial.follow(&third, Company::Alone).await?.ok();
        placed.trial.lift(&mut second, stop);
    }
    Ok(())
}
