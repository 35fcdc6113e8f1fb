//! Grading somebody else's ticket service: does it oversell, or say sold out with tickets left?
//!
//! The `candidate` runs with a `tap` between it and its servers. A few lone sales show its
//! `routine`. The `checks` then stop a sale at each spot of that routine while other buyers go on,
//! each time in a new `trial`. A verdict rests only on the answers in the trial's `ledger`.

mod candidate;
mod cause;
mod checks;
mod exam;
mod ledger;
mod routes;
mod routine;
mod story;
mod tap;
mod till;
mod trial;

use std::{ffi::OsString, sync::Arc, time::Duration};

use indicatif::ProgressBar;
use serde::Serialize;

pub use routes::Routes;
pub use story::{Line, draw};

use crate::domain::by_name;
use candidate::Candidate;
use cause::{Failure, Finding};
use checks::{alone, collide, crash, rehearse::rehearse, retry, stall};
use exam::Exam;

/// In the order in which they run. `Crash` is last, as it leaves instances dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Alone,
    OneInstance,
    Instances,
    Retry,
    Stall,
    Crash,
}

impl Check {
    pub const ALL: [&Self; 6] = [
        &Self::Alone,
        &Self::OneInstance,
        &Self::Instances,
        &Self::Retry,
        &Self::Stall,
        &Self::Crash,
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::OneInstance => "one-instance",
            Self::Instances => "instances",
            Self::Retry => "retry",
            Self::Stall => "stall",
            Self::Crash => "crash",
        }
    }

    pub fn find(typed: &str) -> Result<Self, String> {
        by_name::find("check", &Self::ALL, Self::name, typed).copied()
    }

    async fn run(self, exam: &Exam) -> anyhow::Result<Finding> {
        let finding = match self {
            Self::Alone => return alone::check(exam).await,
            Self::OneInstance => collide::check(exam, 1).await?,
            Self::Instances => collide::check(exam, exam.candidate.instances()).await?,
            Self::Retry => retry::check(&rehearse(&exam.candidate, true).await?).await?,
            Self::Stall => stall::check(exam).await?,
            Self::Crash => crash::check(exam).await?,
        };
        anyhow::ensure!(
            matches!(finding, Finding::Failed(_)) || !exam.routine.spots.is_empty(),
            "a sale sends nothing to DATABASE_URL or REDIS_URL, so there is nowhere to stop it"
        );
        Ok(finding)
    }
}

pub struct Submission {
    pub command: Vec<OsString>,
    pub instances: usize,
    pub routes: Routes,
    pub stall: Duration,
}

#[derive(Serialize)]
pub struct Grade {
    pub check: &'static str,
    pub passed: bool,
    /// What went wrong, or what was tried.
    pub detail: String,
    /// The scenario that teaches the mistake.
    pub scenario: Option<&'static str>,
    pub timeline: Vec<Line>,
}

impl Grade {
    fn has_cause(&self) -> bool {
        self.scenario.is_some()
    }
}

/// An error means that the service could not be graded.
pub async fn run(
    submission: Submission,
    checks: &[Check],
    progress: &ProgressBar,
) -> anyhow::Result<Vec<Grade>> {
    let Submission { command, instances, routes, stall } = submission;
    progress.set_length(checks.len() as u64);
    let candidate = Arc::new(Candidate::start(command, instances, routes, stall).await?);
    let exam = rehearse(&candidate, checks == [Check::Retry]).await?;
    let (mut grades, mut breakdown) = (Vec::new(), None);
    for check in checks {
        progress.set_message(check.name());
        let grade = |passed, detail| Grade {
            check: check.name(),
            passed,
            detail,
            scenario: None,
            timeline: Vec::new(),
        };
        grades.push(match check.run(&exam).await {
            Ok(Finding::Passed(tried)) => grade(true, tried),
            Ok(Finding::Failed(Failure { symptom, cause, timeline })) => {
                let (scenario, reason) = cause.lesson();
                let detail = format!("{symptom}. {reason} See `boxoffice scenario {scenario}`.");
                Grade { scenario: Some(scenario), timeline, ..grade(false, detail) }
            }
            // A sale that is stuck after a stall is often explained by the crash check.
            Err(error) if *check >= Check::Stall || grades.iter().any(Grade::has_cause) => {
                let detail = format!("It could not be checked: {error:#}");
                breakdown.get_or_insert(error.context(format!("in the check `{}`", check.name())));
                candidate.start_afresh().await?;
                grade(false, detail)
            }
            Err(error) => return Err(error.context(format!("in the check `{}`", check.name()))),
        });
        progress.inc(1);
    }
    // A mistake that has been found is worth more than the news that the service broke down.
    match breakdown {
        Some(error) if !grades.iter().any(Grade::has_cause) => Err(error),
        _ => Ok(grades),
    }
}
