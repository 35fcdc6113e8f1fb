//! What the lab serves to a browser: the page at `/`, its files and routes under `/web/`, and the
//! API at every other path.
//!
//! The page has three views: `race`, `game` (Step) and `failures`. The server draws their results
//! with `draw`, as it does for the [`report`], and the scripts in `assets/` put them in place.

mod assets;
mod balancer;
mod draw;
mod failures;
mod fleet;
mod game;
mod race;
pub mod report;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use askama::Template;
use axum::{
    Json, Router,
    extract::{Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{Html, Response},
    routing::{get, post},
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::OwnedMutexGuard};

pub use draw::counted;
pub use fleet::Fleet;

use super::{api::Api, scenario};
use crate::{
    http::{Front, Problem, StrategyInfo},
    strategy::{self, Strategy},
};

const READY_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Site {
    fleet: Arc<Fleet>,
    /// Those that the instances can run.
    strategies: Vec<&'static Strategy>,
    /// Held by a race or a scenario. Either would spoil the other's result.
    floor: Arc<tokio::sync::Mutex<()>>,
    /// The latest race, which every visitor sees.
    race: Mutex<Option<Arc<race::Race>>>,
    games: game::Games,
}

type Shared = Arc<Site>;

impl Site {
    pub async fn new(fleet: Fleet) -> anyhow::Result<Self> {
        let mut strategies = strategy::ALL.to_vec();
        for instance in fleet.instances() {
            let offers: Vec<StrategyInfo> =
                instance.get("/strategies").await.context("cannot list the strategies")?;
            strategies.retain(|one| offers.iter().any(|o| o.available && o.name == one.name));
        }
        let (floor, race, games) = Default::default();
        Ok(Self { fleet: Arc::new(fleet), strategies, floor, race, games })
    }

    pub fn instance_count(&self) -> usize {
        self.fleet.instances().len()
    }

    /// Serves until `stop`, and then ends the games, whose instances may outlive this program.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let site = Arc::new(self);
        let front = Front {
            router: router(&site),
            local_only: !site.fleet.tokens.any_set(),
            max_connections: 4096,
            client_timeout: Duration::from_secs(30),
        };
        tokio::select! {
            () = front.serve(listener, stop) => {}
            () = site.fleet.follow() => {}
        }
        site.games.end_all().await;
    }

    fn strategy(&self, field: &str, name: &str) -> Result<&'static Strategy, Problem> {
        let found = strategy::find(name).map_err(|cause| Problem::invalid_field(field, cause))?;
        match self.strategies.iter().any(|offered| offered.name == found.name) {
            true => Ok(found),
            false => Err(Problem::invalid_field(field, format!("the instances cannot run {name}"))),
        }
    }

    fn take_floor(&self) -> Result<OwnedMutexGuard<()>, Problem> {
        let cause = "a race or a failure is running already, and only one runs at a time";
        let floor = self.floor.clone().try_lock_owned();
        floor.map_err(|_| Problem::new(StatusCode::CONFLICT, "busy", cause))
    }
}

fn router(site: &Shared) -> Router {
    let controls = Router::new()
        .route("/status", get(status))
        .route("/race", post(race::start).get(race::look).delete(race::stop))
        .route("/race/report", get(race::report))
        .route("/games", post(game::start))
        .route("/games/{id}", get(game::keep_alive).post(game::play).delete(game::end))
        .route("/failures/{name}", post(failures::run))
        .route_layer(middleware::from_fn_with_state(site.clone(), require_admin));
    Router::new()
        .route("/", get(page))
        .route("/web/{file}", get(assets::file))
        .nest("/web/api", controls)
        .layer(middleware::map_response(assets::add_headers))
        .with_state(site.clone())
        .fallback_service(balancer::router(site.fleet.clone()))
}

async fn require_admin(
    State(site): State<Shared>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    site.fleet.tokens.require_admin(request.headers())?;
    Ok(next.run(request).await)
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    strategies: &'a [&'static Strategy],
    instances: usize,
    /// What a lane looks like before the first race.
    empty_lane: draw::Lane<'a>,
    /// Each scenario, and why it cannot run here. Empty if the servers are not ours.
    scenarios: Vec<(&'static scenario::Scenario, Option<String>)>,
}

async fn page(State(site): State<Shared>) -> Result<Html<String>, Problem> {
    let page = Page {
        strategies: &site.strategies,
        instances: site.instance_count(),
        empty_lane: draw::Lane { capacity: 100, ..Default::default() },
        scenarios: failures::offered(&site),
    };
    page.render().map(Html).map_err(failed)
}

async fn status(State(site): State<Shared>) -> Json<Value> {
    let is_ready = async |instance: &Api| {
        let answer = tokio::time::timeout(READY_TIMEOUT, instance.get::<Value>("/readyz")).await;
        matches!(answer, Ok(Ok(_)))
    };
    let answers = join_all(site.fleet.instances().iter().map(is_ready)).await;
    Json(json!({
        "instances": answers.len(),
        "ready": answers.iter().filter(|ready| **ready).count(),
        "race": site.race.lock().as_ref().map(|race| race.id),
    }))
}

/// What went wrong behind the page, for the page to show.
fn failed(error: impl Into<anyhow::Error>) -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", format!("{:#}", error.into()))
}
