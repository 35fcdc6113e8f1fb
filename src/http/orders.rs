//! Routes for buying, holding, confirming, cancelling and reading orders.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{HeaderName, HeaderValue, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_with::rust::unwrap_or_skip;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    App, Body, Page, Params, Problem, Shared,
    access::{Admin, Seller},
    extract::{Ids, json},
    page::PageParams,
};
use crate::{
    domain::{Action, Answer, Count, Kind, Order, Quantity, Refusal, Request, Text, order_id},
    fault::Fault,
    store::{events, orders},
};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const STRATEGY: HeaderName = HeaderName::from_static("x-strategy");
const INSTANCE: HeaderName = HeaderName::from_static("x-instance");
const RETRIES: HeaderName = HeaderName::from_static("x-retries");
const FENCE_REFUSALS: HeaderName = HeaderName::from_static("x-fence-refusals");

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    /// Your own id for the buyer, compared exactly.
    #[schema(value_type = String, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$", example = "buyer-1")]
    buyer: Text,
    /// The default is 1. An order is all or nothing.
    // Null is refused: it is what JavaScript sends for a number that it failed to read.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 1, maximum = 1_000_000_000, example = 1)]
    quantity: Option<Quantity>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct SaleParams {
    /// A strategy for this request alone. Needs `--lab` and the admin token.
    strategy: Option<String>,
}

/// All of a purchase or hold that is not in its body.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct SaleHead {
    /// Makes the request safe to send again: the same buyer and key give the same order.
    #[param(rename = "Idempotency-Key", value_type = Option<String>, nullable = false, min_length = 1, max_length = 255)]
    idempotency_key: Option<Arc<str>>,
    #[param(ignore, value_type = String)]
    strategy: Option<&'static str>,
}

impl FromRequestParts<Shared> for SaleHead {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        let seller = Seller::from_request_parts(parts, app).await?;
        let asked_for = match parts.uri.query() {
            Some(_) => Params::<SaleParams>::from_request_parts(parts, app).await?.0.strategy,
            None => None,
        };
        let strategy = match asked_for {
            None => None,
            Some(_) if !app.sales.lab => {
                let cause = "strategy: choosing one for a single request needs an instance started with --lab";
                return Err(Fault::StrategyUnavailable(cause.into()).into());
            }
            Some(_) if !seller.is_admin => {
                return Err(Problem::forbidden("strategy: choosing one needs the admin token"));
            }
            Some(name) => Some(app.usable_strategy(&name)?),
        };
        let parse = |key: &HeaderValue| {
            str::from_utf8(key.as_bytes()).map_err(|_| "must be UTF-8")?.parse::<Text>()
        };
        let key = parts.headers.get(IDEMPOTENCY_KEY).map(parse).transpose();
        let key = key.map_err(|cause| Problem::invalid_field("Idempotency-Key", cause))?;
        Ok(Self { idempotency_key: key.map(Text::into_inner), strategy })
    }
}

/// Buy tickets
#[utoipa::path(post, path = "/events/{id}/purchases", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), SaleParams, SaleHead), request_body = NewOrder,
    responses(
        (status = 201, description = "The order, committed. A replay has `Idempotent-Replayed: true`.", body = Order),
        (status = 409, description = "`sold_out` or `buyer_limit`", body = Problem, content_type = "application/problem+json")))]
pub async fn purchase(
    State(app): State<Shared>,
    head: SaleHead,
    Ids(id): Ids<Uuid>,
    Body(new): Body<NewOrder>,
) -> Response {
    sell(&app, id, Kind::Purchase, head, new).await
}

/// Reserve tickets until they are confirmed, cancelled or expire
#[utoipa::path(post, path = "/events/{id}/holds", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), SaleParams, SaleHead), request_body = NewOrder,
    responses(
        (status = 201, description = "The order, committed. A replay has `Idempotent-Replayed: true`.", body = Order),
        (status = 409, description = "`sold_out` or `buyer_limit`", body = Problem, content_type = "application/problem+json")))]
pub async fn hold(
    State(app): State<Shared>,
    head: SaleHead,
    Ids(id): Ids<Uuid>,
    Body(new): Body<NewOrder>,
) -> Response {
    sell(&app, id, Kind::Hold, head, new).await
}

async fn sell(app: &App, event_id: Uuid, kind: Kind, head: SaleHead, new: NewOrder) -> Response {
    let buyer = new.buyer.into_inner();
    let request = Request {
        event_id,
        order_id: order_id(event_id, &buyer, head.idempotency_key.as_deref()),
        kind,
        buyer,
        quantity: new.quantity.map_or(1, Count::get),
        idempotency_key: head.idempotency_key,
        strategy: head.strategy,
    };
    let (sale, outcome) = app.sales.sell(request).await;

    let replayed = matches!(outcome, Ok(Answer::Replayed(_)));
    let mut response = match outcome {
        Ok(Answer::Placed(order) | Answer::Replayed(order)) => {
            json(StatusCode::CREATED, "application/json", &order.shown())
        }
        Ok(Answer::Refused(refusal)) => Problem::from(refusal).into_response(),
        Err(fault) => Problem::from(fault).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(STRATEGY, HeaderValue::from_static(sale.strategy));
    headers.insert(INSTANCE, app.instance.clone());
    if replayed {
        headers.insert(REPLAYED, HeaderValue::from_static("true"));
    }
    for (name, count) in
        [(RETRIES, sale.retries.load(Relaxed)), (FENCE_REFUSALS, sale.fence_refusals.load(Relaxed))]
    {
        if count > 0 {
            headers.insert(name, count.into());
        }
    }
    response
}

/// Turn a hold into a sale; doing so again changes nothing
#[utoipa::path(post, path = "/events/{id}/orders/{order}/confirm", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), ("order" = Uuid, Path)),
    responses(
        (status = 200, description = "The order, confirmed", body = Order),
        (status = 409, description = "`hold_expired` or `order_cancelled`", body = Problem, content_type = "application/problem+json")))]
pub async fn confirm(
    _: Seller,
    State(app): State<Shared>,
    Ids((id, order)): Ids<(Uuid, Uuid)>,
) -> Result<Json<Order>, Problem> {
    Ok(Json(app.sales.settle(id, order, Action::Confirm).await??.shown()))
}

/// Put an order's tickets back on sale; doing so again changes nothing
#[utoipa::path(post, path = "/events/{id}/orders/{order}/cancel", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), ("order" = Uuid, Path)),
    responses((status = 200, description = "The order, cancelled or already expired", body = Order)))]
pub async fn cancel(
    _: Seller,
    State(app): State<Shared>,
    Ids((id, order)): Ids<(Uuid, Uuid)>,
) -> Result<Json<Order>, Problem> {
    Ok(Json(app.sales.settle(id, order, Action::Cancel).await??.shown()))
}

/// Read an order
#[utoipa::path(get, path = "/events/{id}/orders/{order}", operation_id = "get_order", tag = "orders",
    security(("sales" = []), ("admin" = [])), params(("id" = Uuid, Path), ("order" = Uuid, Path)),
    responses((status = 200, description = "The order", body = Order)))]
pub async fn get(
    _: Seller,
    State(app): State<Shared>,
    Ids(ids): Ids<(Uuid, Uuid)>,
) -> Result<Json<Order>, Problem> {
    let found = orders::find(&mut app.store().reads.get().await?, &[ids]).await?.pop();
    Ok(Json(found.ok_or(Refusal::NoSuchOrder)?.order.shown()))
}

/// List an event's orders, by id
#[utoipa::path(get, path = "/events/{id}/orders", operation_id = "list_orders", tag = "orders", security(("admin" = [])),
    params(("id" = Uuid, Path), PageParams), responses((status = 200, description = "A page of orders", body = Page<Order>)))]
pub async fn list(
    _: Admin,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    Params(paging): Params<PageParams>,
) -> Result<Json<Page<Order>>, Problem> {
    let mut db = app.store().reads.get().await?;
    let found = orders::page(&mut db, id, paging.after(), paging.rows_to_read()).await?;
    if found.is_empty() {
        events::get(&mut db, id).await?;
    }
    Ok(Json(paging.page(found.into_iter().map(Order::shown).collect(), |order| order.id)))
}
