//! The feed, and waiting for it.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    Params, Problem, Shared,
    access::Admin,
    extract::{Ids, NoBody},
};
use crate::{
    domain::{Count, Fault},
    engine::Watchers,
    store::{
        Pool,
        feed::{self, Cursor, Entry},
    },
};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ChangesParams {
    /// The `next` of the answer before, or a seat map's `cursor`. The default is the beginning.
    after: Option<String>,
    /// The default is 100.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 1000)]
    limit: Option<Count<1, 1000>>,
    /// How long to hold an empty answer back, up to `60s`.
    wait: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub items: Vec<Entry>,
    /// Where to go on. It is never null.
    pub next: String,
}

pub struct Feeds {
    pool: Pool,
    watchers: Arc<Watchers>,
    /// By what was asked, and the version that woke the askers: those who wake together share a read.
    shared_reads: Cache<(Ask, i64), Found>,
    /// Ends every wait, so that no reader holds up a restart.
    stopping: CancellationToken,
}

/// An event, a cursor and a limit.
type Ask = (Uuid, Cursor, i64);

#[derive(Clone)]
struct Found {
    json: Bytes,
    is_empty: bool,
    version: i64,
}

impl Feeds {
    pub fn new(pool: Pool, stopping: CancellationToken) -> Self {
        Self { watchers: Watchers::new(pool.clone()), pool, shared_reads: Cache::new(32), stopping }
    }

    async fn read(&self, (event_id, after, limit): Ask) -> Result<Found, Fault> {
        let page =
            feed::page(&mut self.pool.get_for(event_id).await?, event_id, after, limit).await?;
        let changes = Changes { items: page.entries, next: page.next.to_string() };
        let json = serde_json::to_vec(&changes).expect("the API's types are plain data").into();
        Ok(Found { json, is_empty: changes.items.is_empty(), version: page.version })
    }
}

/// Follow every change to an event's orders, in commit order and with no gap
#[utoipa::path(get, path = "/events/{id}/changes", operation_id = "list_changes", tag = "orders",
    security(("admin" = [])), params(("id" = Uuid, Path), ChangesParams),
    responses((status = 200, description = "The next changes", body = Changes)))]
pub async fn list(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    Params(params): Params<ChangesParams>,
    _: NoBody,
) -> Result<Response, Problem> {
    let after = params.after.filter(|after| !after.is_empty()).map(|after| after.parse::<Cursor>());
    let after = after.transpose().map_err(|cause| Problem::invalid_field("after", cause))?;
    let (after, feeds) = (after.unwrap_or_default(), &app.feeds);
    let deadline = Instant::now() + params.wait.as_deref().map_or(Ok(Duration::ZERO), a_wait)?;
    let ask = (id, after, params.limit.map_or(100, Count::get));

    let mut found = feeds.read(ask).await?;
    if after.is_beyond(found.version) {
        return Err(Problem::invalid_field("after", "this event's feed has not got that far"));
    }
    while found.is_empty && Instant::now() < deadline {
        let change = timeout_at(deadline, feeds.watchers.past(id, found.version));
        let Some(Ok(version)) = feeds.stopping.run_until_cancelled(change).await else { break };
        found = feeds.shared_reads.get_or_insert_async(&(ask, version?), feeds.read(ask)).await?;
    }
    Ok(([(CONTENT_TYPE, "application/json")], found.json).into_response())
}

/// A number alone is seconds.
fn a_wait(text: &str) -> Result<Duration, Problem> {
    let seconds = text.trim().parse().map(Duration::from_secs);
    let wait = seconds.or_else(|_| humantime::parse_duration(text.trim())).ok();
    wait.filter(|wait| *wait <= LONGEST_WAIT)
        .ok_or_else(|| Problem::invalid_field("wait", "must be a time of up to 60s, like 30s"))
}
