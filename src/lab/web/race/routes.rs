//! Starting, watching and stopping races. One runs at a time, and everyone sees it.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    response::Html,
    routing::{get, post},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::run::Race;
use crate::{
    http::{Body, Params, Problem},
    lab::web::{fleet::Fleet, report, role::Teacher, trouble::failed},
};

pub const MAX_TICKETS: u32 = 10_000;
pub const MAX_BUYERS: u32 = 30_000;
/// A page may still show a race, and save its report, after others have begun.
const KEPT: usize = 8;

pub struct Races {
    fleet: Arc<Fleet>,
    floor: Arc<tokio::sync::Mutex<()>>,
    /// The latest first.
    kept: Mutex<VecDeque<Arc<Race>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    strategies: Vec<String>,
    tickets: u32,
    buyers: u32,
    instances: u32,
    /// All sales at once, sharing the machine, instead of one after the other.
    #[serde(default)]
    together: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Which {
    /// With none, the latest.
    id: Option<Uuid>,
}

impl Races {
    pub fn new(fleet: Arc<Fleet>, floor: Arc<tokio::sync::Mutex<()>>) -> Arc<Self> {
        Arc::new(Self { fleet, floor, kept: Mutex::default() })
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/race", post(start).get(look).delete(stop))
            .route("/race/report", get(save))
            .with_state(self)
    }

    pub fn latest_id(&self) -> Option<Uuid> {
        self.kept.lock().front().map(|race| race.id)
    }

    fn find(&self, Which { id }: Which) -> Result<Arc<Race>, Problem> {
        let race = self.kept.lock().iter().find(|race| id.is_none_or(|id| id == race.id)).cloned();
        race.ok_or_else(|| Problem::not_found("boxoffice has no record of this race"))
    }
}

async fn start(
    _: Teacher,
    State(races): State<Arc<Races>>,
    Body(entry): Body<Entry>,
) -> Result<Json<Value>, Problem> {
    let fleet = &races.fleet;
    let strategies = entry.strategies.iter().map(|name| fleet.strategy("strategies", name));
    let strategies: Vec<_> = strategies.collect::<Result<_, _>>()?;
    let limits = [
        ("strategies", entry.strategies.len() as u32, fleet.strategies.len() as u32),
        ("tickets", entry.tickets, MAX_TICKETS),
        ("buyers", entry.buyers, MAX_BUYERS),
        ("instances", entry.instances, fleet.instances().len() as u32),
    ];
    for (field, value, most) in limits {
        if !(1..=most).contains(&value) {
            let cause = format!("choose from 1 to {most}, not {value}");
            return Err(Problem::invalid_field(field, cause));
        }
    }
    let instances = fleet.answering().await.map_err(failed)?.into_iter();
    // The race is said to be on these, so each must get a buyer.
    let instances =
        instances.take(entry.instances.min(entry.buyers) as usize).map(|one| one.api).collect();
    let race = Race::new(&strategies, instances, entry.tickets, entry.buyers, entry.together);

    {
        let mut kept = races.kept.lock();
        if kept.front().is_some_and(|latest| !latest.is_over()) {
            let cause = "a race is running already, and only one runs at a time";
            return Err(Problem::new(StatusCode::CONFLICT, "busy", cause));
        }
        kept.push_front(race.clone());
        kept.truncate(KEPT);
    }
    tokio::spawn(race.clone().run(races.floor.clone()));
    race.view().map(Json).map_err(failed)
}

async fn look(
    State(races): State<Arc<Races>>,
    Params(which): Params<Which>,
) -> Result<Json<Value>, Problem> {
    races.find(which)?.view().map(Json).map_err(failed)
}

async fn stop(
    _: Teacher,
    State(races): State<Arc<Races>>,
    Params(which): Params<Which>,
) -> Result<Json<Value>, Problem> {
    let race = races.find(which)?;
    race.stop.cancel();
    race.view().map(Json).map_err(failed)
}

async fn save(
    State(races): State<Arc<Races>>,
    Params(which): Params<Which>,
) -> Result<Html<String>, Problem> {
    let race = races.find(which)?;
    let command = format!("boxoffice up, and a race on its page: {}", race.summary());
    let (rows, cluster) = (race.rows(), races.fleet.cluster.as_ref());
    if rows.is_empty() {
        return Err(Problem::not_found("no sale of this race has finished"));
    }
    report::render(&rows, &[], command, cluster).await.map(Html).map_err(failed)
}
