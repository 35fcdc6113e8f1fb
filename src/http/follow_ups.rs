//! Routes that change an order. Each is safe to repeat.

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_with::rust::unwrap_or_skip;
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    App, Body, Problem, Shared,
    access::Seller,
    extract::{Ids, NoParams, OptionalBody},
};
use crate::domain::{Action, Amendment, Answer, Command, Goods, NewItem, Order, Quantity, Time};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"revive": false}))]
pub struct Confirmation {
    /// If the hold has expired, take the same tickets again.
    #[serde(default)]
    revive: bool,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"only_if": "held"}))]
pub struct Cancellation {
    /// Leave the order alone if it has been confirmed meanwhile.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(inline, value_type = OnlyIf)]
    only_if: Option<OnlyIf>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum OnlyIf {
    Held,
}

/// Fields that are left out stay as they are.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({}))]
pub struct OrderChange {
    /// How many tickets to keep.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = i64, minimum = 1, maximum = 1_000_000_000)]
    quantity: Option<Quantity>,
    /// What to keep.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = Vec<NewItem>, min_items = 1, max_items = 100)]
    items: Option<Vec<NewItem>>,
    /// A live hold's new end, within 30 days.
    #[serde(default, deserialize_with = "unwrap_or_skip::deserialize")]
    #[schema(value_type = String, format = DateTime)]
    expires_at: Option<Time>,
}

/// Turn a hold into a sale
#[utoipa::path(post, path = "/events/{id}/orders/{order}/confirm", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), ("order" = Uuid, Path)), request_body = Option<Confirmation>,
    responses(
        (status = 200, description = "The order, confirmed", body = Order),
        (status = 409, description = "`hold_expired`, `order_cancelled` or `order_waiting`; with `revive`, also `sold_out`, `seat_taken` or `buyer_limit`")))]
pub async fn confirm(
    _: Seller,
    _: NoParams,
    State(app): State<Shared>,
    Ids(ids): Ids<(Uuid, Uuid)>,
    OptionalBody(Confirmation { revive }): OptionalBody<Confirmation>,
) -> Result<Json<Order>, Problem> {
    follow_up(&app, ids, Action::Confirm { revive }).await
}

/// Put all of an order's tickets back on sale, or leave the waiting list
#[utoipa::path(post, path = "/events/{id}/orders/{order}/cancel", tag = "orders", security(("sales" = []), ("admin" = [])),
    params(("id" = Uuid, Path), ("order" = Uuid, Path)), request_body = Option<Cancellation>,
    responses(
        (status = 200, description = "The order, cancelled or already expired", body = Order),
        (status = 409, description = "`order_confirmed` or `order_waiting`: `only_if` did not hold")))]
pub async fn cancel(
    _: Seller,
    _: NoParams,
    State(app): State<Shared>,
    Ids(ids): Ids<(Uuid, Uuid)>,
    OptionalBody(Cancellation { only_if }): OptionalBody<Cancellation>,
) -> Result<Json<Order>, Problem> {
    follow_up(&app, ids, Action::Cancel { only_if_held: only_if.is_some() }).await
}

/// Keep only some of an order's tickets, or move the end of a hold
#[utoipa::path(patch, path = "/events/{id}/orders/{order}", operation_id = "change_order", tag = "orders",
    security(("sales" = []), ("admin" = [])), params(("id" = Uuid, Path), ("order" = Uuid, Path)), request_body = OrderChange,
    responses(
        (status = 200, description = "The order as it is now", body = Order),
        (status = 409, description = "`hold_expired` or `order_cancelled`; with `expires_at`, also `order_confirmed` or `order_waiting`")))]
pub async fn amend(
    _: Seller,
    _: NoParams,
    State(app): State<Shared>,
    Ids(ids): Ids<(Uuid, Uuid)>,
    Body(change): Body<OrderChange>,
) -> Result<Json<Order>, Problem> {
    let keep = Goods::parse(change.quantity, change.items)?;
    if keep.iter().flat_map(|keep| &keep.items).any(|item| item.apart) {
        return Err(Problem::invalid_field("items", "`apart` is for new orders"));
    }
    let amendment = Amendment { keep, expires_at: change.expires_at.map(Time::get) };
    follow_up(&app, ids, Action::Amend(amendment)).await
}

async fn follow_up(
    app: &App,
    (event_id, order_id): (Uuid, Uuid),
    action: Action,
) -> Result<Json<Order>, Problem> {
    match app.sales.submit(event_id, Command::FollowUp { order_id, action }).await {
        Ok(Answer::Done(order)) => Ok(Json(order.shown())),
        reply => Err(reply.into()),
    }
}
