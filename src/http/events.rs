//! Routes for events.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::LOCATION},
    response::IntoResponse,
};
use uuid::Uuid;

use super::{
    App, Body, Page, Params, Problem, Shared, access::Admin, extract::Ids, page::PageParams,
};
use crate::{
    domain::{Audit, Event, EventChange, NewEvent},
    store::events,
    strategy::{self, DEFAULT},
};

impl App {
    /// The proper name of a strategy that this instance can run.
    pub(super) fn usable_strategy(&self, name: &str) -> Result<&'static str, Problem> {
        let strategy =
            strategy::find(name).map_err(|cause| Problem::invalid_field("strategy", cause))?;
        self.sales.check_available(strategy)?;
        Ok(strategy.name)
    }
}

/// Create an event
#[utoipa::path(post, path = "/events", operation_id = "create_event", tag = "events", security(("admin" = [])),
    request_body = NewEvent, responses((status = 201, description = "The new event", body = Event)))]
pub async fn create(
    _: Admin,
    State(app): State<Shared>,
    Body(new): Body<NewEvent>,
) -> Result<impl IntoResponse, Problem> {
    let strategy = app.usable_strategy(new.strategy.as_deref().unwrap_or(DEFAULT.name))?;
    let event = new.into_event(Uuid::now_v7(), strategy);
    events::create(&mut app.store().sales.get().await?, &event).await?;
    Ok((StatusCode::CREATED, [(LOCATION, format!("/events/{}", event.id))], Json(event)))
}

/// List events, oldest first
#[utoipa::path(get, path = "/events", operation_id = "list_events", tag = "events", params(PageParams),
    responses((status = 200, description = "A page of events", body = Page<Event>)))]
pub async fn list(
    State(app): State<Shared>,
    Params(paging): Params<PageParams>,
) -> Result<Json<Page<Event>>, Problem> {
    let found =
        events::page(&mut app.store().reads.get().await?, paging.after(), paging.rows_to_read())
            .await?;
    Ok(Json(paging.page(found, |event| event.id)))
}

/// Read an event
#[utoipa::path(get, path = "/events/{id}", operation_id = "get_event", tag = "events", params(("id" = Uuid, Path)),
    responses((status = 200, description = "The event", body = Event)))]
pub async fn get(State(app): State<Shared>, Ids(id): Ids<Uuid>) -> Result<Json<Event>, Problem> {
    Ok(Json(events::get(&mut app.store().reads.get().await?, id).await?))
}

/// Change an event, even in the middle of a sale
#[utoipa::path(patch, path = "/events/{id}", operation_id = "change_event", tag = "events", security(("admin" = [])),
    params(("id" = Uuid, Path)), request_body = EventChange,
    responses(
        (status = 200, description = "The event as it is now", body = Event),
        (status = 409, description = "`capacity_too_low`", body = Problem, content_type = "application/problem+json")))]
pub async fn change(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    Body(mut change): Body<EventChange>,
) -> Result<Json<Event>, Problem> {
    if let Some(name) = &mut change.strategy {
        *name = app.usable_strategy(name)?.into();
    }
    Ok(Json(events::change(&mut app.store().sales.get().await?, id, change).await??))
}

/// Check an event's counters against its orders
#[utoipa::path(get, path = "/events/{id}/audit", operation_id = "audit_event", tag = "events", security(("admin" = [])),
    params(("id" = Uuid, Path)), responses((status = 200, description = "The audit", body = Audit)))]
pub async fn audit(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
) -> Result<Json<Audit>, Problem> {
    Ok(Json(events::audit(&mut app.store().audits.get().await?, id).await?))
}
