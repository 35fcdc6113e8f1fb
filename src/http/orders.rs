//! Routes that make an order: buying, holding and joining the waiting list.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    extract::{FromRequestParts, State},
    http::{HeaderName, HeaderValue, StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_with::rust::unwrap_or_skip;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    App, Body, Params, Problem, Shared,
    access::Seller,
    extract::{IdempotencyKey, Ids, replayed},
    json::json,
};
use crate::domain::{Answer, Fault, Goods, Kind, NewItem, Order, Quantity, Request, Text};

const STRATEGY: HeaderName = HeaderName::from_static("x-strategy");
const INSTANCE: HeaderName = HeaderName::from_static("x-instance");
const RETRIES: HeaderName = HeaderName::from_static("x-retries");
const FENCE_REFUSALS: HeaderName = HeaderName::from_static("x-fence-refusals");

/// An order is all or nothing.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"buyer": "buyer-1", "quantity": 1}))]
pub struct NewOrder {
    /// Your own id for the buyer, compared exactly.
    #[schema(value_type = String, min_length = 1, max_length = 255, pattern = "^[^\\x00]*$")]
    buyer: Text,
    /// For an event without types. The default is 1.
    // Null is refused: it is what JavaScript sends for a number that it failed to read.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 1, maximum = 1_000_000_000)]
    quantity: Option<Quantity>,
    /// For an event with types.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = Vec<NewItem>, min_items = 1, max_items = 100)]
    items: Option<Vec<NewItem>>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
struct SaleParams {
    /// A strategy for this request alone. Needs `--lab` and the admin token.
    strategy: Option<String>,
}

/// All of a new order that is not in its body.
pub struct SaleHead {
    idempotency_key: Option<Arc<str>>,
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
        let idempotency_key = IdempotencyKey::from_request_parts(parts, app).await?.key;
        Ok(Self { idempotency_key, strategy })
    }
}

/// Buy tickets
#[utoipa::path(post, path = "/events/{id}/purchases", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), SaleParams, IdempotencyKey), request_body = NewOrder,
    responses(
        (status = 201, description = "The order, committed. A replay has `Idempotent-Replayed: true`.", body = Order),
        (status = 409, description = "`sold_out`, `buyer_limit`, `not_on_sale`, `seat_taken` or `not_together`")))]
pub async fn purchase(
    State(app): State<Shared>,
    head: SaleHead,
    Ids(id): Ids<Uuid>,
    Body(new): Body<NewOrder>,
) -> Result<Response, Problem> {
    sell(&app, id, Kind::Purchase, head, new).await
}

/// Reserve tickets until they are confirmed, cancelled or expire
#[utoipa::path(post, path = "/events/{id}/holds", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), SaleParams, IdempotencyKey), request_body = NewOrder,
    responses(
        (status = 201, description = "The order, committed. A replay has `Idempotent-Replayed: true`.", body = Order),
        (status = 409, description = "`sold_out`, `buyer_limit`, `not_on_sale`, `seat_taken` or `not_together`")))]
pub async fn hold(
    State(app): State<Shared>,
    head: SaleHead,
    Ids(id): Ids<Uuid>,
    Body(new): Body<NewOrder>,
) -> Result<Response, Problem> {
    sell(&app, id, Kind::Hold, head, new).await
}

/// Wait for tickets; the order becomes a hold when they come free
#[utoipa::path(post, path = "/events/{id}/waitlist", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), SaleParams, IdempotencyKey), request_body = NewOrder,
    responses(
        (status = 201, description = "The order: `waiting`, or `held` if the tickets are there", body = Order),
        (status = 409, description = "`buyer_limit` or `not_on_sale`")))]
pub async fn join_waitlist(
    State(app): State<Shared>,
    head: SaleHead,
    Ids(id): Ids<Uuid>,
    Body(new): Body<NewOrder>,
) -> Result<Response, Problem> {
    sell(&app, id, Kind::Waitlist, head, new).await
}

async fn sell(
    app: &App,
    event_id: Uuid,
    kind: Kind,
    head: SaleHead,
    new: NewOrder,
) -> Result<Response, Problem> {
    let goods = Goods::parse(new.quantity, new.items)?.unwrap_or(Goods::counted(1));
    let request = Request::new(event_id, kind, new.buyer.into_inner(), goods, head.idempotency_key);
    let (sale, reply) = app.sales.sell(Request { strategy: head.strategy, ..request }).await;

    let created = |order: Box<Order>| json(StatusCode::CREATED, "application/json", &order.shown());
    let mut response = match reply {
        Ok(Answer::Placed(order)) => created(order),
        Ok(Answer::Replayed(order)) => replayed(created(order)),
        Err(fault @ Fault::Unknown(_)) => {
            let Request { order_id, idempotency_key, .. } = &*sale.request;
            let path = format!("/events/{event_id}/orders/{order_id}");
            Problem::maybe_created(fault, *order_id, path, idempotency_key.is_some())
                .into_response()
        }
        reply => Problem::from(reply).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(STRATEGY, HeaderValue::from_static(sale.strategy));
    headers.insert(INSTANCE, app.instance.clone());
    for (name, count) in
        [(RETRIES, sale.retries.load(Relaxed)), (FENCE_REFUSALS, sale.fence_refusals.load(Relaxed))]
    {
        if count > 0 {
            headers.insert(name, count.into());
        }
    }
    Ok(response)
}
