//! `one-instance` and `instances`: two buyers meet at each spot of a sale, and then a crowd comes.

use futures_util::future::{OptionFuture, try_join_all};
use tokio::time::{Instant, sleep};

use super::{
    diagnose::diagnose,
    race::{Pair, outrun, overtake, take_turns},
};
use crate::lab::{
    grade::{
        candidate::{BETWEEN_TRIES, PATIENCE},
        cause::{Cause, Failure, Finding},
        exam::Exam,
        ledger::{Told, Wrong},
        routine::Spot,
        trial::Trial,
    },
    words::counted,
};

/// Nobody in the crowd can lose more races than this. A is made to lose as many on purpose, so
/// that a limit on retries is found on every run or on none.
const CROWD_TICKETS: u32 = 12;
/// Small servers drop connections beyond about five that they have not yet accepted.
const CROWD_PER_INSTANCE: usize = 5;

/// `instances` is how many of them take part.
pub async fn check(exam: &Exam, instances: usize) -> anyhow::Result<Finding> {
    let pair = Pair(0, instances - 1);
    let when = match instances {
        1 => "when two buyers met on one instance",
        _ => "when two buyers met on different instances",
    };
    if let Some((trial, spot)) = first_wrong(exam, pair).await? {
        // The timeline is written first, as the races that follow are no part of it.
        let mut failure = Failure::new(&trial, when, Cause::GaveUp);
        if let Some(Wrong::Oversold { .. }) = trial.wrong() {
            let found = OptionFuture::from(spot.map(|spot| diagnose(exam, pair, spot))).await;
            failure.cause = found.transpose()?.flatten().unwrap_or(Cause::CheckThenWrite);
        }
        return Ok(Finding::Failed(failure));
    }
    let crowd = crowd(exam, instances).await?;
    if crowd.wrong().is_some() {
        let failure = Failure::new(&crowd, "to a crowd", Cause::FoundByCrowd);
        return Ok(Finding::Failed(Failure { timeline: Vec::new(), ..failure }));
    }
    Ok(Finding::Passed(format!(
        "Two buyers met at {} in a sale, and {} went after {CROWD_TICKETS} tickets.",
        counted(exam.routine.spots.len(), "place"),
        instances * CROWD_PER_INSTANCE,
    )))
}

async fn first_wrong(exam: &Exam, pair: Pair) -> anyhow::Result<Option<(Trial, Option<&Spot>)>> {
    let (mut open_spots, mut unforced) = (Vec::new(), None);
    for spot in &exam.routine.spots {
        // The last ticket shows a double sale. A ticket each shows a refusal, or a lost write.
        for capacity in [1, 2] {
            let race = overtake(exam, pair, spot, capacity, Trial::enter).await?;
            if race.trial.wrong().is_some() {
                if race.meanwhile.iter().any(|entry| entry.statement.matters()) {
                    return Ok(Some((race.trial, Some(spot))));
                }
                // B only queued behind A, so the two ran freely. A later spot may show it better.
                unforced.get_or_insert((race.trial, Some(spot)));
            }
            open_spots.extend((race.overtook && capacity == 2).then_some(spot));
        }
    }
    if unforced.is_some() {
        return Ok(unforced);
    }
    for spot in open_spots {
        let trial = outrun(exam, pair, spot, CROWD_TICKETS).await?;
        if trial.wrong().is_some() {
            return Ok(Some((trial, None)));
        }
    }
    for capacity in [1, 2] {
        let trial = take_turns(exam, pair, capacity).await?;
        if trial.wrong().is_some() {
            return Ok(Some((trial, None)));
        }
    }
    Ok(None)
}

/// Nobody is stopped. Each connection sends new buyers until it is told sold out.
async fn crowd(exam: &Exam, instances: usize) -> anyhow::Result<Trial> {
    let mut trial = Trial::open(exam, 0, CROWD_TICKETS).await?;
    let give_up = Instant::now() + PATIENCE;
    let buy = async |instance| {
        while trial.wrong().is_none() && Instant::now() < give_up {
            match trial.try_buying(instance, 1).await? {
                Told::Sold => {}
                Told::SoldOut => break,
                Told::Unknown => sleep(BETWEEN_TRIES).await,
            }
        }
        anyhow::Ok(())
    };
    try_join_all((0..instances * CROWD_PER_INSTANCE).map(|index| buy(index % instances))).await?;
    trial.sell_out(0).await?;
    Ok(trial)
}
