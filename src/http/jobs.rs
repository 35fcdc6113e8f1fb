//! Routes for watching and placing scheduled jobs.

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_with::rust::{double_option, unwrap_or_skip};
use utoipa::ToSchema;

use super::{
    Body, Problem, Shared,
    access::Admin,
    extract::{Ids, NoInput, NoParams},
};
use crate::{
    domain::{Fault, Text},
    jobs::Job,
    store::{Db, jobs},
};

#[derive(Serialize, ToSchema)]
pub struct JobInfo {
    name: &'static str,
    /// The cron expression, as this instance has it.
    schedule: String,
    time_zone: &'static str,
    next_tick: Option<DateTime<Utc>>,
    pinned_to: Option<String>,
    paused: bool,
    /// The last 100 runs, newest first.
    history: Vec<jobs::Run>,
}

#[derive(Serialize, ToSchema)]
pub struct JobList {
    items: Vec<JobInfo>,
}

/// Fields that are left out stay as they are.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({}))]
pub struct Placement {
    /// The name of the only instance that may run the job. Null unpins it.
    #[serde(default, deserialize_with = "double_option::deserialize")]
    #[schema(value_type = Option<String>, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$")]
    pinned_to: Option<Option<Text>>,
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = bool)]
    paused: Option<bool>,
}

async fn describe(db: &mut Db, job: &Job) -> Result<JobInfo, Fault> {
    let state = jobs::state(db, job.name).await?;
    Ok(JobInfo {
        name: job.name,
        schedule: job.schedule.cron.to_string(),
        time_zone: job.schedule.zone.name(),
        next_tick: job.schedule.after(state.now),
        pinned_to: state.pinned_to,
        paused: state.paused,
        history: jobs::history(db, job.name).await?,
    })
}

/// List the jobs, with their schedules and latest runs
#[utoipa::path(get, path = "/jobs", operation_id = "list_jobs", tag = "operations", security(("admin" = [])),
    responses((status = 200, description = "The jobs", body = JobList)))]
pub async fn list(
    _: Admin,
    State(app): State<Shared>,
    _: NoInput,
) -> Result<Json<JobList>, Problem> {
    let (mut db, mut items) = (app.store().reads.get().await?, Vec::new());
    for job in &app.jobs {
        items.push(describe(&mut db, job).await?);
    }
    Ok(Json(JobList { items }))
}

/// Pin a job to an instance, unpin it, pause it or resume it
#[utoipa::path(patch, path = "/jobs/{name}", operation_id = "place_job", tag = "operations", security(("admin" = [])),
    params(("name" = String, Path, example = "expire-holds")), request_body = Placement,
    responses((status = 200, description = "The job as it is now", body = JobInfo)))]
pub async fn place(
    _: Admin,
    _: NoParams,
    State(app): State<Shared>,
    Ids(name): Ids<String>,
    Body(placement): Body<Placement>,
) -> Result<Json<JobInfo>, Problem> {
    let job = app.jobs.iter().find(|job| job.name == name);
    let job =
        job.ok_or_else(|| Problem::not_found("no job has this name; GET /jobs lists them"))?;
    let pinned_to = placement.pinned_to.map(|instance| instance.map(Text::into_inner));
    let mut db = app.store().reads.get().await?;
    // The commit comes last, because any failure before it is answered as "nothing was changed".
    db.begin("BEGIN").await?;
    jobs::place(&mut db, job.name, pinned_to.as_ref().map(Option::as_deref), placement.paused)
        .await?;
    let placed = describe(&mut db, job).await?;
    db.commit().await?;
    Ok(Json(placed))
}
