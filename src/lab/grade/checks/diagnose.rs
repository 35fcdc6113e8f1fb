//! Finding out which mistake is behind a wrong answer, by running races that tell them apart.

use super::race::{Pair, overtake};
use crate::lab::grade::{
    cause::Cause, exam::Exam, ledger::Wrong, routine::Spot, tap::Kind, trial::Trial,
};

/// The cause of an oversell, if a short stop at this spot is enough to bring it about.
pub async fn diagnose(exam: &Exam, pair: Pair, spot: &Spot) -> anyhow::Result<Option<Cause>> {
    if unlocks_before_commit(exam, pair).await? {
        return Ok(Some(Cause::UnlockBeforeCommit));
    }
    let oversells = async |pair, spot, capacity| {
        let race = overtake(exam, pair, spot, capacity, Trial::enter).await?;
        anyhow::Ok(matches!(race.trial.wrong(), Some(Wrong::Oversold { .. })))
    };
    // With a ticket for each, only a write that undoes another can oversell.
    let (capacity, cause) = if oversells(pair, spot, 2).await? {
        (2, Cause::LostUpdate)
    } else if oversells(pair, spot, 1).await? {
        (1, Cause::CheckThenWrite)
    } else {
        return Ok(None);
    };
    // Buyers who share a connection can only meet one spot earlier, as they queue behind a stop.
    for spot in [spot].into_iter().chain(exam.routine.before(spot).pop()) {
        if pair.0 == pair.1 || oversells(Pair(pair.0, pair.0), spot, capacity).await? {
            return Ok(Some(cause));
        }
    }
    Ok(Some(Cause::GuardInOneProcess))
}

/// Whether B is kept out while A is between its read and its write, and let in before A commits.
async fn unlocks_before_commit(exam: &Exam, pair: Pair) -> anyhow::Result<bool> {
    let commit = exam.routine.spots.iter().rfind(|spot| spot.kind == Kind::Commit);
    let Some((commit, gap)) = commit.and_then(|c| Some((c, exam.routine.gap_before(c)?))) else {
        return Ok(false);
    };
    let gets_in = async |spot| {
        let race = overtake(exam, pair, spot, 2, Trial::enter).await?;
        anyhow::Ok(race.meanwhile.iter().any(|entry| entry.statement.shape == gap.shape))
    };
    Ok(!gets_in(gap).await? && gets_in(commit).await?)
}
