//! One race, from its warm-up to what the page shows of it.
//!
//! The buyers are never slowed down, as that would change the race. Instead each reading is kept
//! with its time, and the page replays the readings in slow motion.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use askama::Template;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    domain::Event,
    lab::{
        api::Api,
        load::{FlashSale, Profile, Row},
        web::{
            draw::{Charts, Lane, counted},
            trouble::cause,
        },
    },
    strategy::Strategy,
};

const WARM_UP_BUYERS: u32 = 128;
/// No buyer starts after this, which bounds a sale and its readings.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Readings come quickly while a sale is young, as a small one is over in milliseconds.
const READING_GAP: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

pub struct Race {
    pub id: Uuid,
    pub stop: CancellationToken,
    instances: Vec<Api>,
    profile: Profile,
    /// How many sales run at a time.
    at_once: usize,
    runners: Vec<Runner>,
    phase: Mutex<Phase>,
}

#[derive(Clone, PartialEq)]
enum Phase {
    Queued,
    Running,
    Over { was_stopped: bool, error: Option<String> },
}

struct Runner {
    strategy: &'static Strategy,
    /// Seconds since the buyers were released, and the tickets that Postgres then held as sold.
    readings: Mutex<Vec<(f64, i64)>>,
    /// Its result, or why it has none.
    outcome: OnceLock<Result<Row, String>>,
}

impl Race {
    pub fn new(
        strategies: &[&'static Strategy],
        instances: Vec<Api>,
        tickets: u32,
        buyers: u32,
        together: bool,
    ) -> Arc<Self> {
        let (usual, at_once) = (Profile::default(), if together { strategies.len() } else { 1 });
        let connections = usual.connections / at_once as u32;
        let runner =
            |&strategy| Runner { strategy, readings: Mutex::default(), outcome: OnceLock::new() };
        Arc::new(Self {
            id: Uuid::now_v7(),
            stop: CancellationToken::new(),
            instances,
            profile: Profile { tickets, buyers, connections, duration: Some(TIME_LIMIT), ..usual },
            at_once,
            runners: strategies.iter().map(runner).collect(),
            phase: Mutex::new(Phase::Queued),
        })
    }

    pub async fn run(self: Arc<Self>, floor: Arc<tokio::sync::Mutex<()>>) {
        let mut error = None;
        if let Some(_floor) = self.stop.run_until_cancelled(floor.lock()).await {
            *self.phase.lock() = Phase::Running;
            error = self.run_sales().await.err().map(|error| cause(&error));
        }
        *self.phase.lock() = Phase::Over { was_stopped: self.stop.is_cancelled(), error };
    }

    async fn run_sales(&self) -> anyhow::Result<()> {
        let fit = self.stop.run_until_cancelled(self.try_each_strategy()).await;
        let fit = fit.transpose()?.unwrap_or_default();
        if let Some(first) = fit.first() {
            // Otherwise the first strategy alone would pay for opening the connections to Postgres.
            let warm_up = Profile { buyers: WARM_UP_BUYERS, ..Profile::default() };
            self.prepare(first.strategy, &warm_up).await?.release_buyers().await?;
        }
        let sales: Vec<_> = fit.into_iter().map(|runner| self.sell(runner)).collect();
        stream::iter(sales).buffer_unordered(self.at_once).collect::<()>().await;
        Ok(())
    }

    /// Those that can sell one ticket. A strategy whose server is down has nothing to show.
    async fn try_each_strategy(&self) -> anyhow::Result<Vec<&Runner>> {
        let (api, mut fit) = (&self.instances[0], Vec::new());
        let trial = json!({"name": "Trial before a race", "capacity": self.runners.len()});
        let trial: Event = api.post("/events", trial).await?;
        for runner in &self.runners {
            let path = format!("/events/{}/purchases?strategy={}", trial.id, runner.strategy.name);
            match api.post::<Value>(&path, json!({"buyer": "trial"})).await {
                Ok(_) => fit.push(runner),
                Err(error) => runner.fail("A trial purchase failed", &error),
            }
        }
        Ok(fit)
    }

    async fn prepare(
        &self,
        strategy: &'static Strategy,
        profile: &Profile,
    ) -> anyhow::Result<FlashSale> {
        let sale = FlashSale::prepare(&self.instances, strategy, profile).await?;
        Ok(FlashSale { stop: self.stop.clone(), ..sale })
    }

    async fn sell(&self, runner: &Runner) {
        if !self.stop.is_cancelled() {
            match self.watch_sale(runner).await {
                Ok(row) => drop(runner.outcome.set(Ok(row))),
                Err(error) => runner.fail("There is no verdict", &error),
            }
        }
    }

    async fn watch_sale(&self, runner: &Runner) -> anyhow::Result<Row> {
        let sale = self.prepare(runner.strategy, &self.profile).await?;
        runner.readings.lock().push((0.0, 0));
        let mut released = Instant::now();
        let watch = async {
            while !sale.has_begun() {
                released = Instant::now();
                sleep(READING_GAP.0).await;
            }
            loop {
                if let Ok(event) = self.instances[0].event(sale.events[0].id).await {
                    runner.readings.lock().push((released.elapsed().as_secs_f64(), event.sold));
                }
                sleep((released.elapsed() / 100).clamp(READING_GAP.0, READING_GAP.1)).await;
            }
        };
        let history = tokio::select! {
            history = sale.release_buyers() => history?,
            never = watch => never,
        };
        let ended = released.elapsed().as_secs_f64();
        let row = sale.audit(&history).await?;
        runner.readings.lock().push((ended, row.findings.sold));
        Ok(row)
    }

    pub fn is_over(&self) -> bool {
        matches!(*self.phase.lock(), Phase::Over { .. })
    }

    pub fn rows(&self) -> Vec<Row> {
        self.runners.iter().filter_map(Runner::row).cloned().collect()
    }

    pub fn summary(&self) -> String {
        let is_short = |row: &Row| row.buyers < self.profile.buyers as usize;
        let is_unfinished =
            |runner: &Runner| runner.outcome.get().is_none() || runner.row().is_some_and(is_short);
        let is_late = |row: &Row| is_short(row) && row.seconds + 1.0 >= TIME_LIMIT.as_secs_f64();
        let ending = match &*self.phase.lock() {
            Phase::Queued => " It starts once no failure is being played.",
            Phase::Over { was_stopped: true, .. } if self.runners.iter().any(is_unfinished) => {
                " It was stopped before every buyer had a turn."
            }
            _ if self.runners.iter().filter_map(Runner::row).any(is_late) => {
                " A sale reached the time limit before every buyer had a turn."
            }
            _ => "",
        };
        format!(
            "{} for {} on {}{}.{ending}",
            counted(self.profile.buyers as usize, "buyer"),
            counted(self.profile.tickets as usize, "ticket"),
            counted(self.instances.len(), "instance"),
            match (self.runners.len(), self.at_once) {
                (1, _) => "",
                (_, 1) => ", one strategy after the other",
                _ => ", all strategies at once, so they slow each other down",
            },
        )
    }

    pub fn view(&self) -> askama::Result<Value> {
        let (is_over, error) = match self.phase.lock().clone() {
            Phase::Over { error, .. } => (true, error),
            _ => (false, None),
        };
        let lanes = self.runners.iter().map(|runner| self.lane(runner, is_over));
        let rows = if is_over { self.rows() } else { Vec::new() };
        Ok(json!({
            "id": self.id,
            "summary": self.summary(),
            "tickets": self.profile.tickets,
            "running": !is_over,
            "error": error,
            "lanes": lanes.collect::<askama::Result<Vec<Value>>>()?,
            "charts": (!rows.is_empty()).then(|| Charts::new(&rows).render()).transpose()?,
        }))
    }

    fn lane(&self, runner: &Runner, is_over: bool) -> askama::Result<Value> {
        let (outcome, readings) = (runner.outcome.get(), runner.readings.lock());
        let status = match (outcome, is_over, readings.is_empty()) {
            (Some(Ok(_)), ..) => "finished",
            (None, false, true) => "waiting",
            (None, false, false) => "selling",
            (.., true) => "did not start",
            (.., false) => "broke off",
        };
        let (row, sold) = (runner.row(), readings.last().map_or(0, |(_, sold)| *sold));
        let lane = Lane {
            strategy: runner.strategy.name,
            instances: row.map_or(self.instances.len(), |row| row.instances),
            capacity: self.profile.tickets.into(),
            sold,
            status,
            trouble: outcome.and_then(|outcome| outcome.as_ref().err()).map_or("", |why| why),
            row,
        };
        let readings = if is_over { &readings[..] } else { &[] };
        Ok(json!({"status": status, "sold": sold, "readings": readings, "html": lane.render()?}))
    }
}

impl Runner {
    fn row(&self) -> Option<&Row> {
        self.outcome.get()?.as_ref().ok()
    }

    fn fail(&self, what: &str, error: &anyhow::Error) {
        self.outcome.set(Err(format!("{what}: {}.", cause(error)))).ok();
    }
}
