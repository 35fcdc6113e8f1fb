//! Finding out which mistake is behind a wrong answer, by running races that tell them apart.

use super::race::{Pair, overtake};
use crate::lab::grade::{
    cause::Cause, exam::Exam, ledger::Wrong, routine::Spot, tap::Kind, trial::Trial,
};

/// The cause, if a plain race at this spot is enough to get a wrong answer.
pub async fn diagnose(exam: &Exam, pair: Pair, spot: &Spot) -> anyhow::Result<Option<Cause>> {
    let wrong = async |pair, spot, capacity| {
        anyhow::Ok(overtake(exam, pair, spot, capacity, Trial::enter).await?.trial.wrong())
    };
    // With a ticket for each, only a write that undoes another can oversell.
    let (capacity, cause) = match wrong(pair, spot, 2).await? {
        Some(Wrong::Refused { .. }) => return Ok(Some(Cause::GaveUp)),
        Some(Wrong::Oversold { .. }) => (2, Cause::LostUpdate),
        None => match wrong(pair, spot, 1).await? {
            Some(Wrong::Refused { .. }) => return Ok(Some(Cause::GaveUp)),
            Some(Wrong::Oversold { .. }) => (1, Cause::CheckThenWrite),
            None => return Ok(None),
        },
    };
    // Buyers who share a connection can only meet one spot earlier, as they queue behind a stop.
    let earlier = exam.routine.before(spot).pop();
    let mut is_safe_on_one = pair.0 != pair.1;
    for spot in [spot].into_iter().chain(earlier) {
        is_safe_on_one =
            is_safe_on_one && wrong(Pair(pair.0, pair.0), spot, capacity).await?.is_none();
    }
    if is_safe_on_one {
        return Ok(Some(Cause::GuardInOneProcess));
    }
    // Safe between its read and its write, but no longer by the time that it commits.
    let commit =
        exam.routine.spots.iter().skip_while(|s| *s != spot).find(|s| s.kind == Kind::Commit);
    if let Some(gap) = commit.and_then(|_| exam.routine.gap_before(spot))
        && wrong(pair, gap, capacity).await?.is_none()
        && !overtake(exam, pair, gap, 2, Trial::enter).await?.overtook
    {
        return Ok(Some(Cause::UnlockBeforeCommit));
    }
    Ok(Some(cause))
}

/// For a wrong answer that no plain race repeats.
pub fn likeliest(wrong: Wrong) -> Cause {
    match wrong {
        Wrong::Oversold { .. } => Cause::CheckThenWrite,
        Wrong::Refused { .. } => Cause::GaveUp,
    }
}
