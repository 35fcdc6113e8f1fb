//! Prometheus metrics. Every label value is a name from this program, so their number is bounded.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Labelled<const N: usize, M> = Family<[(&'static str, &'static str); N], M, fn() -> M>;

/// The outcomes that every kind of write can have, and that are worth an alert.
const FAULTS: [&str; 4] = ["busy", "unavailable", "outcome_unknown", "strategy_unavailable"];

pub struct Metrics {
    registry: Registry,
    pub sales: Labelled<2, Counter>,
    pub settlements: Labelled<2, Counter>,
    pub retries: Labelled<1, Counter>,
    pub fence_refusals: Labelled<1, Counter>,
    pub lock_wait: Labelled<1, Histogram>,
    pub batch_size: Histogram,
    pub job_runs: Labelled<2, Counter>,
    pub job_overdue: Labelled<1, Gauge>,
    pub waiting: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("boxoffice");
        let r = &mut registry;
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0001, 4.0, 9));
        Self {
            sales: add(
                r,
                "sales",
                "Purchases and holds, by strategy and outcome",
                Family::default(),
            ),
            settlements: add(
                r,
                "settlements",
                "Confirmations, cancellations and changes to orders, by outcome",
                Family::default(),
            ),
            retries: add(r, "retries", "Attempts that had to start again", Family::default()),
            fence_refusals: add(
                r,
                "fence_refusals",
                "Writes by a holder that had lost its lock",
                Family::default(),
            ),
            lock_wait: add(
                r,
                "lock_wait_seconds",
                "Time spent taking a lock",
                Family::new_with_constructor(seconds),
            ),
            batch_size: add(
                r,
                "batch_size",
                "Requests in one batch",
                Histogram::new(exponential_buckets(1.0, 2.0, 11)),
            ),
            job_runs: add(
                r,
                "job_runs",
                "Job ticks that this instance ran, by result",
                Family::default(),
            ),
            job_overdue: add(
                r,
                "job_overdue_seconds",
                "How long a job has been due with no success on any instance",
                Family::default(),
            ),
            waiting: add(
                r,
                "waiting_requests",
                "Writes admitted and not yet answered",
                Gauge::default(),
            ),
            registry,
        }
    }
}

impl Metrics {
    /// Starts the counters at 0. Prometheus sees no increase in a series that is born at 1.
    pub fn declare(&self, strategies: &[&'static str], jobs: &[&'static str]) {
        for strategy in strategies.iter().map(|name| ("strategy", *name)) {
            for outcome in FAULTS.into_iter().chain(["placed", "replayed", "sold_out"]) {
                drop(self.sales.get_or_create(&[strategy, ("outcome", outcome)]));
            }
            drop(self.retries.get_or_create(&[strategy]));
            drop(self.fence_refusals.get_or_create(&[strategy]));
        }
        for action in ["confirm", "cancel", "amend"].map(|action| ("action", action)) {
            for outcome in FAULTS.into_iter().chain(["done", "hold_expired"]) {
                drop(self.settlements.get_or_create(&[action, ("outcome", outcome)]));
            }
        }
        for job in jobs {
            for result in ["succeeded", "failed"] {
                drop(self.job_runs.get_or_create(&[("job_name", job), ("result", result)]));
            }
        }
    }

    /// In the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("writing to a String");
        text
    }
}
