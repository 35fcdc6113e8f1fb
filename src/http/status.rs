//! Routes that describe the instance itself.

use std::time::Duration;

use axum::{Json, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Problem, Shared, access::Admin, extract::NoInput};
use crate::{
    domain::Fault,
    strategy::{self, Safety},
};

/// The other metrics are needed most when Postgres is slow, so they do not wait long for it.
const JOBS_TIMEOUT: Duration = Duration::from_millis(500);
const READY_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct StrategyInfo {
    pub name: String,
    pub guard: String,
    /// Whether it never oversells, on any number of instances.
    pub safe: bool,
    pub safety: Safety,
    pub default: bool,
    /// Whether this instance can run it.
    pub available: bool,
    /// Why it cannot.
    pub reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Health {
    status: &'static str,
    instance: String,
    /// Whether the instance was started with `--lab`.
    lab: bool,
    /// How many of one event's buyers it lets into a strategy other than `batch` at once.
    contenders: usize,
}

/// List the strategies
#[utoipa::path(get, path = "/strategies", tag = "operations",
    responses((status = 200, description = "Every strategy", body = Vec<StrategyInfo>)))]
pub async fn strategies(State(app): State<Shared>, _: NoInput) -> Json<Vec<StrategyInfo>> {
    let describe = |strategy: &&strategy::Strategy| {
        let reason = app.sales.check_available(strategy).err().map(|fault| fault.to_string());
        StrategyInfo {
            name: strategy.name.into(),
            guard: strategy.guard.into(),
            safe: strategy.is_safe(),
            safety: strategy.safety,
            default: strategy.name == strategy::DEFAULT.name,
            available: reason.is_none(),
            reason,
        }
    };
    Json(strategy::ALL.iter().map(describe).collect())
}

/// Read this instance's Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "operations", security(("admin" = [])),
    responses((status = 200, description = "The metrics", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(_: Admin, State(app): State<Shared>, _: NoInput) -> impl IntoResponse {
    let metrics = &app.sales.shop.metrics;
    let strategies: Vec<_> = strategy::ALL.iter().map(|strategy| strategy.name).collect();
    metrics.declare(&strategies, &app.jobs.iter().map(|job| job.name).collect::<Vec<_>>());
    let ask = async {
        let mut db = app.store().reads.get().await?;
        for job in &app.jobs {
            let seconds = job.overdue(&mut db).await?.as_secs() as i64;
            metrics.job_overdue.get_or_create(&[("job_name", job.name)]).set(seconds);
        }
        Ok::<_, Fault>(())
    };
    if !matches!(tokio::time::timeout(JOBS_TIMEOUT, ask).await, Ok(Ok(()))) {
        metrics.job_overdue.clear(); // an old figure would pass for a true one
    }
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        metrics.render(),
    )
}

/// Check that the process is alive
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "It is", body = Health)))]
pub async fn healthz(State(app): State<Shared>, _: NoInput) -> Json<Health> {
    Json(Health {
        status: "ok",
        instance: String::from_utf8_lossy(app.instance.as_bytes()).into(),
        lab: app.sales.lab,
        contenders: app.sales.limits.contenders,
    })
}

/// Check that Postgres answers, and takes writes
#[utoipa::path(get, path = "/readyz", tag = "operations", responses((status = 200, description = "It does", body = Health)))]
pub async fn readyz(State(app): State<Shared>, _: NoInput) -> Result<Json<Health>, Problem> {
    let writable = "SELECT WHERE NOT current_setting('transaction_read_only')::bool";
    let ask = async { app.store().control.get().await?.read(writable, &[]).await };
    let answered = tokio::time::timeout(READY_TIMEOUT, ask).await;
    let rows = answered.map_err(|_| Fault::Unavailable("Postgres: no reply in time".into()))??;
    if rows.is_empty() {
        return Err(Fault::Unavailable("Postgres is read-only".into()).into());
    }
    Ok(healthz(State(app), NoInput).await)
}
