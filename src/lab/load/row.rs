//! The result of one flash sale, for the terminal, `--json`, the report and the web page.

use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;

use super::{
    check::Findings,
    goods::Goods,
    history::{Exchange, History, Told},
    profile::Profile,
    stored::Status,
};
use crate::{
    domain::Verdict,
    lab::words::counted,
    strategy::{DEFAULT, Safety, Strategy},
};

const TIMELINE_POINTS: usize = 60;

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub strategy: &'static str,
    pub goods: Goods,
    /// How many answered a buyer.
    pub instances: usize,
    /// How many buyers could be inside the strategy at once. Any others queued in front of it.
    pub contenders: usize,
    #[serde(flatten)]
    pub findings: Findings,
    /// On the buyers who came. People are shown [`Row::outcome`].
    pub verdict: Verdict,
    /// Whether it ended while buyers were still to come: on request, or because some gave up.
    pub stopped: bool,
    /// False if the strategy broke a promise, or left buyers unanswered. An unsafe one that oversells has not.
    pub as_promised: bool,
    pub why: String,
    /// The first event, if there were several.
    pub event_id: Uuid,
    /// Those who really came.
    pub buyers: usize,
    pub seconds: f64,
    /// Orders placed per second, until the last one.
    pub sales_per_second: f64,
    /// Refusals per second, from the first one.
    pub refusals_per_second: f64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub retries: u64,
    pub fence_refusals: u64,
    pub failed_requests: u64,
    pub unknown_outcomes: u64,
    /// Seconds since the start, and orders acknowledged by then.
    pub timeline: Vec<(f64, usize)>,
}

impl Row {
    pub(super) fn new(
        strategy: &Strategy,
        profile: &Profile,
        event_id: Uuid,
        history: &History,
        findings: Findings,
    ) -> Self {
        let answered = |counts: fn(&Exchange) -> bool| {
            let exchanges = history.exchanges.iter().filter(|it| counts(it));
            sorted_seconds(exchanges.map(|it| it.answered - history.released))
        };
        let sales =
            answered(|it| it.placed() && it.order().is_some_and(|it| it.status != Status::Waiting));
        let refusals = answered(
            |it| matches!(&it.told, Told::Refused(it) if matches!(&*it.code, "sold_out" | "not_together")),
        );
        let latencies = sorted_seconds(history.latencies.iter().copied());
        let percentile = |share: f64| {
            latencies.get((latencies.len() as f64 * share) as usize).map_or(0.0, |s| s * 1e3)
        };
        let rate = |times: &[f64], from: f64| {
            times.last().map_or(0.0, |last| times.len() as f64 / (last - from))
        };
        // Refusals begin with the last sale before them, or with the test itself.
        let refusing_from =
            refusals.first().and_then(|first| sales.iter().rfind(|sale| *sale < first));

        let (instances, verdict) = (history.instances.len(), findings.verdict());
        let undisturbed = history.failed_requests == 0 && findings.restocked == 0;
        let may_fail =
            !(strategy.is_safe() || (undisturbed && strategy.safety.promises_exact(instances)));
        let is_excused = may_fail && findings.could_be_a_race();
        let as_promised = findings.unanswered == 0 && (verdict == Verdict::Correct || is_excused);
        let every = sales.len().div_ceil(TIMELINE_POINTS).max(1);
        let mut timeline: Vec<_> =
            sales.iter().enumerate().rev().step_by(every).map(|(i, time)| (*time, i + 1)).collect();
        timeline.push((0.0, 0));
        timeline.reverse();
        let buyers = history.buyers;
        let admitted = match strategy.name == DEFAULT.name {
            true => usize::MAX,
            false => history.instances.iter().filter_map(|name| history.admitted.get(name)).sum(),
        };
        let row = Self {
            strategy: strategy.name,
            goods: profile.goods,
            instances,
            contenders: admitted.min(profile.connections as usize).min(buyers),
            stopped: history.stopped || findings.unanswered > 0,
            findings,
            verdict,
            as_promised,
            why: String::new(),
            event_id,
            buyers,
            seconds: answered(|_| true).last().copied().unwrap_or(0.0),
            sales_per_second: rate(&sales, 0.0),
            refusals_per_second: rate(&refusals, refusing_from.copied().unwrap_or(0.0)),
            mean_ms: latencies.iter().sum::<f64>() * 1e3 / latencies.len().max(1) as f64,
            p50_ms: percentile(0.5),
            p99_ms: percentile(0.99),
            retries: history.retries,
            fence_refusals: history.fence_refusals,
            failed_requests: history.failed_requests,
            unknown_outcomes: history.unknown_outcomes,
            timeline,
        };
        Self { why: row.explain(strategy, is_excused, history.last_failure.as_deref()), ..row }
    }

    /// "row-lock", or "batch, seats".
    pub fn label(&self) -> String {
        match self.goods {
            Goods::Counted => self.strategy.into(),
            goods => format!("{}, {goods}", self.strategy),
        }
    }

    /// Whether it ran to its end, and sold every ticket and no more.
    pub fn is_exact(&self) -> bool {
        let Findings { sold, held, capacity, .. } = self.findings;
        self.verdict == Verdict::Correct && !self.stopped && sold + held == capacity
    }

    /// The verdict in a word. A sale that was stopped has not earned "correct".
    pub fn outcome(&self) -> String {
        match self.verdict {
            Verdict::Correct if self.stopped => "stopped".into(),
            verdict => verdict.to_string(),
        }
    }

    /// `is_excused` if the strategy does not promise to prevent what was found.
    fn explain(&self, strategy: &Strategy, is_excused: bool, last_failure: Option<&str>) -> String {
        let found = &self.findings;
        let wrong = found.in_words();
        let ending = match found.unanswered {
            0 if self.stopped => format!("Stopped after {}.", counted(self.buyers, "buyer")),
            0 => String::new(),
            gave_up => format!(
                "{} gave up waiting for a clear answer, which ended the sale. The last failure: {}.",
                counted(gave_up as usize, "buyer"),
                last_failure.unwrap_or("none")
            ),
        };
        let cause = match (wrong.is_empty(), is_excused) {
            (true, _) if self.stopped => String::new(),
            (true, _) if !strategy.safety.promises_exact(self.instances) => {
                "No race did harm this time, but nothing prevents one.".into()
            }
            (true, _) if strategy.safety == Safety::OneInstance => {
                "Every buyer went to the same instance, so they all shared its one mutex.".into()
            }
            (true, _) => strategy.why.into(),
            (false, true) if found.restocked > 0 => format!(
                "{wrong}. Its write has no condition, so it also overwrites tickets that came back."
            ),
            (false, true) => format!("{wrong}. {}", strategy.why),
            (false, false) => {
                let example = found.example.iter().map(|it| format!(" For example: {it}."));
                format!(
                    "{wrong}. This strategy promises that cannot happen.{}",
                    example.collect::<String>()
                )
            }
        };
        format!("{cause} {ending}").trim().into()
    }
}

fn sorted_seconds(times: impl Iterator<Item = Duration>) -> Vec<f64> {
    let mut seconds: Vec<f64> = times.map(|time| time.as_secs_f64()).collect();
    seconds.sort_unstable_by(f64::total_cmp);
    seconds
}
