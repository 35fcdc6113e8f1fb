//! The Race view: a flash sale for each strategy, watched by reading its event from Postgres.
//!
//! The buyers are never slowed down, as that would change the race. Instead each reading is kept
//! with its time, and the page replays the readings in slow motion.

use std::{sync::Arc, time::Duration};

use askama::Template;
use axum::{Json, extract::State, response::Html};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Shared,
    draw::{Charts, Lane, counted},
    failed,
};
use crate::{
    http::{Body, Problem},
    lab::{
        api::Api,
        load::{FlashSale, Profile, Row},
    },
    strategy::Strategy,
};

pub const MAX_TICKETS: u32 = 10_000;
pub const MAX_BUYERS: u32 = 30_000;
const WARM_UP_BUYERS: u32 = 128;
/// No buyer starts after this, which bounds a sale and its readings.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// Readings come quickly while a sale is young, as a small one is over in milliseconds.
const READING_GAP: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    strategies: Vec<String>,
    tickets: u32,
    buyers: u32,
    instances: u32,
    /// All sales at once, sharing the machine, instead of one after the other.
    #[serde(default)]
    together: bool,
}

pub struct Race {
    pub id: Uuid,
    instances: Vec<Api>,
    profile: Profile,
    together: bool,
    runners: Vec<Runner>,
    stop: CancellationToken,
    /// `None` while it runs.
    outcome: Mutex<Option<Result<(), String>>>,
}

struct Runner {
    strategy: &'static Strategy,
    /// Seconds since the buyers were released, and the tickets that Postgres then held as sold.
    readings: Mutex<Vec<(f64, i64)>>,
    row: Mutex<Option<Row>>,
}

pub async fn start(
    State(site): State<Shared>,
    Body(entry): Body<Entry>,
) -> Result<Json<Value>, Problem> {
    let mut instances = site.fleet.instances();
    let limits = [
        ("strategies", entry.strategies.len() as u32, site.strategies.len() as u32),
        ("tickets", entry.tickets, MAX_TICKETS),
        ("buyers", entry.buyers, MAX_BUYERS),
        ("instances", entry.instances, instances.len() as u32),
    ];
    for (field, value, most) in limits {
        if !(1..=most).contains(&value) {
            return Err(Problem::invalid_field(
                field,
                format!("choose from 1 to {most}, not {value}"),
            ));
        }
    }
    instances.truncate(entry.instances as usize);
    let runner = |name: &String| {
        let (readings, row) = Default::default();
        Ok(Runner { strategy: site.strategy("strategies", name)?, readings, row })
    };
    let runners: Vec<_> = entry.strategies.iter().map(runner).collect::<Result<_, Problem>>()?;
    let (usual, at_once) = (Profile::default(), if entry.together { runners.len() } else { 1 });
    let race = Arc::new(Race {
        id: Uuid::now_v7(),
        instances,
        profile: Profile {
            tickets: entry.tickets,
            buyers: entry.buyers,
            connections: usual.connections / at_once as u32,
            duration: Some(TIME_LIMIT),
            ..usual
        },
        together: entry.together,
        runners,
        stop: CancellationToken::new(),
        outcome: Mutex::default(),
    });

    let floor = site.take_floor()?;
    *site.race.lock() = Some(race.clone());
    let view = race.view();
    tokio::spawn(async move {
        let sold = race.run(at_once).await;
        drop(floor);
        *race.outcome.lock() = Some(sold.map_err(|error| format!("{error:#}")));
    });
    view
}

fn latest(site: &Shared) -> Result<Arc<Race>, Problem> {
    site.race.lock().clone().ok_or_else(|| Problem::not_found("no race has been started"))
}

pub async fn look(State(site): State<Shared>) -> Result<Json<Value>, Problem> {
    latest(&site)?.view()
}

pub async fn stop(State(site): State<Shared>) -> Result<Json<Value>, Problem> {
    let race = latest(&site)?;
    race.stop.cancel();
    race.view()
}

pub async fn report(State(site): State<Shared>) -> Result<Html<String>, Problem> {
    let race = latest(&site)?;
    let command = format!("boxoffice up, and a race on its page: {}", race.summary());
    let (rows, cluster) = (race.rows(), site.fleet.cluster.as_ref());
    if rows.is_empty() {
        return Err(Problem::not_found("no sale of this race has finished"));
    }
    super::report::render(&rows, &[], command, cluster).await.map(Html).map_err(failed)
}

impl Race {
    async fn run(&self, at_once: usize) -> anyhow::Result<()> {
        // Otherwise the first strategy alone would pay for opening the connections to Postgres.
        let warm_up = Profile { buyers: WARM_UP_BUYERS, ..Profile::default() };
        let sale = FlashSale::prepare(&self.instances, self.runners[0].strategy, &warm_up).await?;
        FlashSale { stop: self.stop.clone(), ..sale }.release_buyers().await?;

        let sales: Vec<_> = self.runners.iter().map(|runner| self.sell(runner)).collect();
        stream::iter(sales).buffer_unordered(at_once).try_collect().await
    }

    async fn sell(&self, runner: &Runner) -> anyhow::Result<()> {
        if self.stop.is_cancelled() {
            return Ok(());
        }
        let sale = FlashSale::prepare(&self.instances, runner.strategy, &self.profile).await?;
        let sale = FlashSale { stop: self.stop.clone(), ..sale };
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
        *runner.row.lock() = Some(row);
        Ok(())
    }

    fn rows(&self) -> Vec<Row> {
        self.runners.iter().filter_map(|runner| runner.row.lock().clone()).collect()
    }

    fn summary(&self) -> String {
        let is_cut_short = self.stop.is_cancelled()
            || self.rows().iter().any(|row| row.buyers < self.profile.buyers as usize);
        format!(
            "{} for {} on {}. {}{}",
            counted(self.profile.buyers as usize, "buyer"),
            counted(self.profile.tickets as usize, "ticket"),
            counted(self.instances.len(), "instance"),
            match self.together {
                true => "All strategies at once, so they slow each other down.",
                false => "Each strategy has the machine to itself.",
            },
            if is_cut_short { " Stopped before every buyer had a turn." } else { "" },
        )
    }

    fn view(&self) -> Result<Json<Value>, Problem> {
        let outcome = self.outcome.lock().clone();
        let is_over = outcome.is_some();
        let lane = |runner: &Runner| {
            let (readings, row) = (runner.readings.lock(), runner.row.lock());
            let status = match (&*row, is_over, readings.is_empty()) {
                (Some(_), ..) => "finished",
                (None, true, _) => "did not finish",
                (None, false, true) => "waiting",
                (None, false, false) => "selling",
            };
            let sold = readings.last().map_or(0, |(_, sold)| *sold);
            let lane = Lane {
                strategy: runner.strategy.name,
                instances: row.as_ref().map_or(self.instances.len(), |row| row.instances),
                capacity: self.profile.tickets.into(),
                sold,
                status,
                row: row.as_ref(),
            };
            let readings = if is_over { &readings[..] } else { &[] };
            Ok(
                json!({"status": status, "sold": sold, "readings": readings, "html": lane.render()?}),
            )
        };
        let lanes: askama::Result<Vec<Value>> = self.runners.iter().map(lane).collect();
        let rows = if is_over { self.rows() } else { Vec::new() };
        let charts = (!rows.is_empty()).then(|| Charts::new(&rows).render());
        Ok(Json(json!({
            "id": self.id,
            "summary": self.summary(),
            "tickets": self.profile.tickets,
            "running": !is_over,
            "error": outcome.and_then(Result::err),
            "lanes": lanes.map_err(failed)?,
            "charts": charts.transpose().map_err(failed)?,
        })))
    }
}
