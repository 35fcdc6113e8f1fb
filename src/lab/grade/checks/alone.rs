//! `alone`: buyers come one at a time, to each instance in turn.

use crate::lab::{
    grade::{
        cause::{Cause, Failure, Finding},
        exam::Exam,
        ledger::{Told, Wrong},
        trial::Trial,
    },
    words::counted,
};

/// A capacity, and the quantities that are asked for. Only here do quantities differ: beside a
/// refused purchase of many, a counter that gives tickets back may briefly refuse one that fits.
const SALES: [(u32, &[u32]); 3] = [(3, &[1, 1, 1, 1]), (5, &[2, 2, 2, 1, 1]), (3, &[4, 3, 1])];

pub async fn check(exam: &Exam) -> anyhow::Result<Finding> {
    let sales = &SALES[..if exam.candidate.routes.takes_quantity() { SALES.len() } else { 1 }];
    let mut instances = (0..exam.candidate.instances()).cycle();
    let mut buyers = 0;
    for (capacity, quantities) in sales {
        let trial = Trial::open(exam, 0, *capacity).await?;
        for (quantity, instance) in quantities.iter().zip(&mut instances) {
            buy(&trial, instance, *quantity).await?;
            buyers += 1;
            let cause = match trial.wrong() {
                Some(Wrong::Oversold { .. }) => Cause::StockNotChecked,
                Some(Wrong::Refused { .. }) => Cause::TicketsMislaid,
                None => continue,
            };
            let when = "to buyers who came one at a time";
            return Ok(Finding::Failed(Failure::new(&trial, when, cause)));
        }
    }
    Ok(Finding::Passed(format!("{} came one at a time.", counted(buyers, "buyer"))))
}

/// A constraint may turn every order for too many into a 500. That is unknown, and no more.
async fn buy(trial: &Trial, instance: usize, quantity: u32) -> anyhow::Result<()> {
    let told = trial.try_buying(instance, quantity).await?;
    let status = trial.ledger().purchases.last().and_then(|purchase| purchase.status);
    if told == Told::Unknown && !(quantity > 1 && status.is_some_and(|s| s.is_server_error())) {
        trial.buy(instance, quantity).await?;
    }
    Ok(())
}
