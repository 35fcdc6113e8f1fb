//! `retry`: one `Idempotency-Key` is sent twice, first after its answer and then at each spot.

use super::race::{Pair, overtake};
use crate::lab::{
    grade::{
        cause::{Cause, Failure, Finding},
        exam::Exam,
        ledger::Wrong,
        trial::Trial,
    },
    words::counted,
};

/// Enough for the key to take two, and for one more to be missed.
const TICKETS: u32 = 3;

pub async fn check(exam: &Exam) -> anyhow::Result<Finding> {
    let pair = Pair(0, exam.last_instance());
    let mut trial = Trial::open(exam, pair.0, TICKETS).await?;
    trial.enter(pair.0);
    trial.gather().await;
    trial.enter_again(pair.1);
    trial.gather().await;
    trial.sell_out(pair.1).await?;
    for spot in &exam.routine.spots {
        if trial.wrong().is_none() {
            trial = overtake(exam, pair, spot, TICKETS, Trial::enter_again).await?.trial;
        }
    }
    let cause = match trial.wrong() {
        Some(Wrong::Refused { .. }) => Cause::KeyUsedTwice,
        Some(Wrong::Oversold { .. }) => Cause::LostUpdate,
        None => {
            let places = counted(exam.routine.spots.len(), "place");
            let tried =
                format!("A key was sent again after its answer, and at {places} in its sale.");
            return Ok(Finding::Passed(tried));
        }
    };
    Ok(Finding::Failed(Failure::new(&trial, "after a request was sent twice", cause)))
}
