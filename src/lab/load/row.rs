//! The result of one flash sale, for the terminal, `--json`, the report and the web page.

use std::time::Duration;

use serde::Serialize;
use uuid::Uuid;

use super::{
    FlashSale, History,
    check::{Findings, Told},
    crowd::Click,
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
    /// False if the strategy broke a promise. An unsafe one that oversells has not.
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
    pub(super) fn new(sale: &FlashSale, history: &History, findings: Findings) -> Self {
        let sorted = |time: &dyn Fn(&Click) -> Option<Duration>| {
            let mut seconds: Vec<f64> =
                history.clicks.iter().filter_map(time).map(|time| time.as_secs_f64()).collect();
            seconds.sort_unstable_by(f64::total_cmp);
            seconds
        };
        let sales = sorted(&|click| {
            (matches!(click.told, Told::Order { .. }) && !click.replayed).then_some(click.answered)
        });
        let refusals = sorted(&|click| (click.told == Told::SoldOut).then_some(click.answered));
        let latencies = sorted(&|click| Some(click.answered.saturating_sub(click.due)));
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
        let may_fail = !(sale.strategy.is_safe()
            || (undisturbed && sale.strategy.safety.promises_exact(instances)));
        let as_promised =
            verdict == Verdict::Correct || (may_fail && findings.lost + findings.doubled == 0);
        let every = sales.len().div_ceil(TIMELINE_POINTS).max(1);
        let mut timeline: Vec<_> =
            sales.iter().enumerate().rev().step_by(every).map(|(i, time)| (*time, i + 1)).collect();
        timeline.push((0.0, 0));
        timeline.reverse();
        let buyers = history.clicks.chunk_by(|a, b| a.buyer == b.buyer).count();
        let admitted = match sale.strategy.name == DEFAULT.name {
            true => usize::MAX,
            false => history.instances.iter().filter_map(|name| history.admitted.get(name)).sum(),
        };
        let row = Self {
            strategy: sale.strategy.name,
            instances,
            contenders: admitted.min(sale.profile.connections as usize).min(buyers),
            stopped: history.stopped || findings.unanswered > 0,
            findings,
            verdict,
            as_promised,
            why: String::new(),
            event_id: sale.events[0].id,
            buyers,
            seconds: history
                .clicks
                .iter()
                .map(|click| click.answered)
                .max()
                .unwrap_or_default()
                .as_secs_f64(),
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
        Self { why: row.explain(sale.strategy, history.last_failure.as_deref()), ..row }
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

    fn explain(&self, strategy: &Strategy, last_failure: Option<&str>) -> String {
        let found = &self.findings;
        let counts = [
            (found.lost, "acknowledged but missing"),
            (found.oversold, "sold beyond capacity"),
            (found.doubled, "doubled"),
            (found.stored_but_refused, "stored but refused"),
            (if found.oversold > 0 { 0 } else { found.drift }, "off in the counters"),
            (found.undersold - found.unanswered, "turned away while tickets were left"),
        ];
        let wrong = counts.iter().filter(|(count, _)| *count > 0);
        let wrong: Vec<String> = wrong.map(|(count, what)| format!("{count} {what}")).collect();
        let wrong = wrong.join(", ");
        let ending = match found.unanswered {
            0 if self.stopped => format!("Stopped after {}.", counted(self.buyers, "buyer")),
            0 => String::new(),
            gave_up => format!(
                "{} gave up waiting for a clear answer, which ended the sale. The last failure: {}.",
                counted(gave_up as usize, "buyer"),
                last_failure.unwrap_or("none")
            ),
        };
        let cause = match (wrong.is_empty(), self.as_promised) {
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
            (false, false) => format!("{wrong}. This strategy promises that cannot happen."),
        };
        format!("{cause} {ending}").trim().into()
    }
}
