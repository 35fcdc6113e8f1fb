//! The Failures view: one scenario, broken and fixed.
//!
//! Runs take turns. Whoever asks for a scenario that is waiting or running shares that run, so the
//! queue is never longer than the list of scenarios, however large the class.

use std::{collections::HashMap, sync::Arc};

use askama::Template;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{draw::Comparison, fleet::Fleet, trouble::cause};
use crate::{
    http::Problem,
    lab::{
        cluster::{self, Cluster},
        scenario::{self, Scenario, Variant},
    },
};

pub const NEEDS_OWN_SERVERS: &str = "Failures stop, freeze and cut off servers, so they need \
    servers that `boxoffice up` launched itself. This page is attached to instances that were \
    running already: run `boxoffice up` without --url, or `boxoffice scenario`.";

pub struct Failures {
    fleet: Arc<Fleet>,
    floor: Arc<tokio::sync::Mutex<()>>,
    board: Mutex<Board>,
}

#[derive(Default, Serialize)]
struct Board {
    /// The first is running, or waits for the floor.
    queue: Vec<&'static str>,
    is_running: bool,
    /// Why a scenario's latest run has no result. Its earlier result stays.
    errors: HashMap<&'static str, String>,
    results: HashMap<&'static str, Played>,
}

#[derive(Serialize)]
struct Played {
    id: Uuid,
    #[serde(skip)]
    at: chrono::DateTime<chrono::Utc>,
    #[serde(skip)]
    html: String,
}

impl Failures {
    pub fn new(fleet: Arc<Fleet>, floor: Arc<tokio::sync::Mutex<()>>) -> Arc<Self> {
        Arc::new(Self { fleet, floor, board: Mutex::default() })
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new().route("/failures/{name}", post(ask).get(result)).with_state(self)
    }

    /// Each scenario, and why it cannot run here. None if the servers are not ours.
    pub fn offered(&self) -> Vec<(&'static Scenario, Option<String>)> {
        let Some(cluster) = &self.fleet.cluster else { return Vec::new() };
        scenario::ALL.iter().map(|scenario| (*scenario, missing(cluster, scenario))).collect()
    }

    pub fn status(&self) -> Value {
        json!(*self.board.lock())
    }

    /// Gives the floor up after each run, so a race waits for one run at most.
    async fn work_off_queue(self: Arc<Self>, first: &'static Scenario) {
        let mut next = Some(first);
        while let (Some(scenario), Some(cluster)) = (next, &self.fleet.cluster) {
            let _floor = self.floor.lock().await;
            self.board.lock().is_running = true;
            let played = play(cluster, scenario).await;

            let mut board = self.board.lock();
            match played {
                Ok(played) => drop(board.results.insert(scenario.name, played)),
                Err(error) => drop(board.errors.insert(scenario.name, cause(&error))),
            }
            board.is_running = false;
            board.queue.remove(0);
            next = board.queue.first().and_then(|name| scenario::find(name).ok());
        }
    }
}

fn missing(cluster: &Cluster, scenario: &Scenario) -> Option<String> {
    if cluster.plan.citus {
        return Some("Failures need a plain Postgres: run `boxoffice up` without --citus.".into());
    }
    let why = |&server| cluster::missing(server).or(cluster.failure(server).map(String::from));
    scenario.needs.iter().find_map(why)
}

async fn play(cluster: &Cluster, scenario: &'static Scenario) -> anyhow::Result<Played> {
    let play = |variant| scenario::run(cluster, scenario, variant).boxed();
    let runs = tokio::try_join!(play(Variant::Broken), play(Variant::Fixed))?;
    let html = Comparison { runs: &<[_; 2]>::from(runs) }.render()?;
    Ok(Played { id: Uuid::new_v4(), at: chrono::Utc::now(), html })
}

async fn ask(
    State(failures): State<Arc<Failures>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let refuse = |cause: &str| Problem::invalid(StatusCode::CONFLICT, cause);
    let cluster = failures.fleet.cluster.as_ref().ok_or_else(|| refuse(NEEDS_OWN_SERVERS))?;
    let scenario = scenario::find(&name).map_err(Problem::not_found)?;
    if let Some(remedy) = missing(cluster, scenario) {
        return Err(refuse(&remedy));
    }
    let mut board = failures.board.lock();
    if board.queue.is_empty() {
        tokio::spawn(failures.clone().work_off_queue(scenario));
    }
    if !board.queue.contains(&scenario.name) {
        board.queue.push(scenario.name);
        board.errors.remove(scenario.name);
    }
    Ok(Json(json!(*board)))
}

async fn result(
    State(failures): State<Arc<Failures>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let (scenario, board) = (scenario::find(&name), failures.board.lock());
    let played = board.results.get(scenario.map_err(Problem::not_found)?.name);
    let Played { id, at, html } =
        played.ok_or_else(|| Problem::not_found("this scenario has not been run"))?;
    Ok(Json(json!({"id": id, "at": at, "html": html})))
}
