//! The Failures view: one scenario, broken and fixed.

use askama::Template;
use axum::{
    Json,
    extract::{Path, State},
    http::StatusCode,
};
use futures_util::FutureExt;
use serde_json::{Value, json};

use super::{Shared, Site, draw::Comparison, failed};
use crate::{
    http::Problem,
    lab::{
        cluster,
        scenario::{self, Scenario, Variant},
    },
};

pub const NEEDS_OWN_SERVERS: &str = "Failures stop, freeze and cut off servers, so they need \
    servers that `boxoffice up` launched itself. This page is attached to instances that were \
    running already: run `boxoffice up` without --url, or `boxoffice scenario`.";

/// Each scenario, and what has to be installed for it. None if the servers are not ours.
pub fn offered(site: &Site) -> Vec<(&'static Scenario, Option<String>)> {
    let scenarios = if site.fleet.cluster.is_some() { scenario::ALL } else { &[] };
    scenarios.iter().map(|scenario| (*scenario, missing(scenario))).collect()
}

fn missing(scenario: &Scenario) -> Option<String> {
    scenario.needs.iter().copied().find_map(cluster::missing)
}

pub async fn run(
    State(site): State<Shared>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let refuse = |cause: &str| Problem::invalid(StatusCode::CONFLICT, cause);
    let cluster = site.fleet.cluster.as_ref().ok_or_else(|| refuse(NEEDS_OWN_SERVERS))?;
    let scenario = scenario::find(&name).map_err(Problem::not_found)?;
    if let Some(remedy) = missing(scenario) {
        return Err(refuse(&remedy));
    }
    let _floor = site.take_floor()?;
    let play = |variant| scenario::run(cluster, scenario, variant).boxed();
    let runs = tokio::try_join!(play(Variant::Broken), play(Variant::Fixed)).map_err(failed)?;
    let html = Comparison { runs: &<[_; 2]>::from(runs) }.render().map_err(failed)?;
    Ok(Json(json!({"html": html})))
}
