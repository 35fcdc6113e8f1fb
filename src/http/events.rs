//! Routes for events.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::LOCATION},
    response::{IntoResponse, Response},
};
use uuid::Uuid;

use super::{
    App, Body, Page, Params, Problem, Shared,
    access::{Admin, Seller},
    extract::{IdempotencyKey, Ids, MAX_EVENT_BODY, NoBody, NoInput, NoParams, replayed},
    page::PageParams,
};
use crate::{
    domain::{Answer, Audit, Command, Event, EventChange, Fault, NewEvent, Refusal},
    store::{
        self, Worker,
        events::{self, Created},
    },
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
    params(IdempotencyKey), request_body = NewEvent,
    responses((status = 201, description = "The new event. A replay has `Idempotent-Replayed: true`.", body = Event)))]
pub async fn create(
    _: Admin,
    _: NoParams,
    IdempotencyKey { key }: IdempotencyKey,
    State(app): State<Shared>,
    Body(mut new): Body<NewEvent, MAX_EVENT_BODY>,
) -> Result<Response, Problem> {
    new.strategy =
        Some(app.usable_strategy(new.strategy.as_deref().unwrap_or(DEFAULT.name))?.into());
    let event = new.to_event(Uuid::now_v7())?;
    let path = |event: &Event| format!("/events/{}", event.id);
    let created = |event: Event| {
        (StatusCode::CREATED, [(LOCATION, path(&event))], Json(event.shown())).into_response()
    };
    let mut db = events::connect_to_create(&app.store().sales, event.id, key.as_deref()).await?;
    match events::create(&mut db, &event, &new, key.as_deref()).await {
        Ok(Created::Now) => Ok(created(event)),
        Ok(Created::Earlier(event)) => Ok(replayed(created(*event))),
        Ok(Created::KeyInUse) => Err(Refusal::KeyMismatch.into()),
        // With a key, it may be an earlier request's event that exists, under another id.
        Err(fault @ Fault::Unknown(_)) if key.is_none() => {
            Err(Problem::maybe_created(fault, event.id, path(&event), false))
        }
        Err(fault) => Err(fault.into()),
    }
}

/// List events, oldest first
#[utoipa::path(get, path = "/events", operation_id = "list_events", tag = "events",
    security(("sales" = []), ("admin" = [])), params(PageParams),
    responses((status = 200, description = "A page of events", body = Page<Event>)))]
pub async fn list(
    _: Seller,
    State(app): State<Shared>,
    Params(paging): Params<PageParams>,
    _: NoBody,
) -> Result<Json<Page<Event>>, Problem> {
    let mut db = app.store().reads.get_on(Worker::ALL).await?;
    let found = events::page(&mut db, paging.after(), paging.rows_to_read()).await?;
    Ok(Json(paging.page(found.into_iter().map(Event::shown).collect(), |event| event.id)))
}

/// Read an event
#[utoipa::path(get, path = "/events/{id}", operation_id = "get_event", tag = "events",
    security(("sales" = []), ("admin" = [])), params(("id" = Uuid, Path)),
    responses((status = 200, description = "The event", body = Event)))]
pub async fn get(
    _: Seller,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<Json<Event>, Problem> {
    Ok(Json(events::get(&mut app.store().reads.get_for(id).await?, id).await?.shown()))
}

/// Change an event, even in the middle of a sale
#[utoipa::path(patch, path = "/events/{id}", operation_id = "change_event", tag = "events", security(("admin" = [])),
    params(("id" = Uuid, Path)), request_body = EventChange,
    responses(
        (status = 200, description = "The event as it is now", body = Event),
        (status = 409, description = "`capacity_too_low`")))]
pub async fn change(
    _: Admin,
    _: NoParams,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    Body(mut change): Body<EventChange, MAX_EVENT_BODY>,
) -> Result<Json<Event>, Problem> {
    if let Some(name) = &mut change.strategy {
        *name = app.usable_strategy(name)?.into();
    }
    match app.sales.submit(id, Command::Configure(Box::new(change))).await {
        Ok(Answer::Configured(event)) => Ok(Json(event.shown())),
        reply => Err(reply.into()),
    }
}

/// Delete an event that has no held or sold tickets, with its orders and its feed
#[utoipa::path(delete, path = "/events/{id}", operation_id = "delete_event", tag = "events", security(("admin" = [])),
    params(("id" = Uuid, Path)),
    responses((status = 204, description = "It is gone"), (status = 409, description = "`event_in_use`")))]
pub async fn delete(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<StatusCode, Problem> {
    match app.sales.submit(id, Command::Delete).await {
        Ok(Answer::Deleted) => Ok(StatusCode::NO_CONTENT),
        reply => Err(reply.into()),
    }
}

/// Check an event's counters against its orders
#[utoipa::path(get, path = "/events/{id}/audit", operation_id = "audit_event", tag = "events", security(("admin" = [])),
    params(("id" = Uuid, Path)), responses((status = 200, description = "The audit", body = Audit)))]
pub async fn audit(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    _: NoInput,
) -> Result<Json<Audit>, Problem> {
    Ok(Json(store::audit::audit(&mut app.store().audits.get_for(id).await?, id).await?))
}
