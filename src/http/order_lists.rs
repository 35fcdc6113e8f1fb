//! Routes that read orders: one, a page, or all of them as CSV.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use super::{
    App, Page, Params, Problem, Shared,
    access::Seller,
    csv,
    extract::{Ids, NoBody, NoInput},
    page::PageParams,
};
use crate::{
    domain::{Count, Fault, Order, Refusal, Status, Text},
    store::{
        events,
        orders::{self, Filter},
    },
};

const ROWS_PER_CSV_READ: i64 = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ListParams {
    /// Only this buyer's. With it, the sales token is enough.
    #[param(value_type = Option<String>, min_length = 1, max_length = 255)]
    buyer: Option<Text>,
    #[param(inline)]
    status: Option<Status>,
    /// The default is 100.
    #[param(value_type = Option<i64>, minimum = 1, maximum = 1000)]
    limit: Option<Count<1, 1000>>,
    /// The `next` of the page before.
    after: Option<Uuid>,
}

/// Read an order
#[utoipa::path(get, path = "/events/{id}/orders/{order}", operation_id = "get_order", tag = "orders",
    security(("sales" = []), ("admin" = [])), params(("id" = Uuid, Path), ("order" = Uuid, Path)),
    responses((status = 200, description = "The order", body = Order)))]
pub async fn get(
    _: Seller,
    State(app): State<Shared>,
    Ids((event_id, id)): Ids<(Uuid, Uuid)>,
    _: NoInput,
) -> Result<Json<Order>, Problem> {
    let found = orders::get(&mut app.store().reads.get_for(event_id).await?, event_id, id).await?;
    Ok(Json(found.ok_or(Refusal::NoSuchOrder)?.shown()))
}

/// List an event's orders by id, or export them all with `Accept: text/csv`
#[utoipa::path(get, path = "/events/{id}/orders", operation_id = "list_orders", tag = "orders",
    security(("admin" = []), ("sales" = [])), params(("id" = Uuid, Path), ListParams),
    responses((status = 200, description = "A page of orders, or all of them",
               content((Page<Order> = "application/json"), (String = "text/csv")))))]
pub async fn list(
    seller: Seller,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    Params(ListParams { buyer, status, limit, after }): Params<ListParams>,
    headers: HeaderMap,
    _: NoBody,
) -> Result<Response, Problem> {
    if buyer.is_none() && !seller.is_admin {
        return Err(Problem::forbidden("without `buyer`, this needs the admin token"));
    }
    let filter = Filter { buyer: buyer.map(|buyer| buyer.to_string()), status };
    let vary = [(header::VARY, "Accept")];
    if !csv::is_preferred(&headers) {
        let paging = PageParams { limit, after };
        let found = read(&app, id, &filter, paging.after(), paging.rows_to_read()).await?;
        return Ok((vary, Json(paging.page(found, |order| order.id))).into_response());
    }
    if limit.is_some() || after.is_some() {
        return Err(Problem::invalid_field(
            "limit, after",
            "a CSV has all the orders, and no pages",
        ));
    }

    // Each page is read when the client is ready for it, so a slow one holds no memory or connection.
    let first = read(&app, id, &filter, Uuid::nil(), ROWS_PER_CSV_READ).await?;
    let head = [csv::heading(), csv::rows(&first)].concat();
    let rest = stream::try_unfold(next_after(&first), move |after| {
        let (app, filter) = (app.clone(), filter.clone());
        async move {
            let Some(after) = after else { return Ok::<_, Fault>(None) };
            let page = read(&app, id, &filter, after, ROWS_PER_CSV_READ).await?;
            Ok(Some((csv::rows(&page), next_after(&page))))
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"orders-{id}.csv\"")),
    ];
    let body = axum::body::Body::from_stream(stream::iter([Ok(head)]).chain(rest));
    Ok((vary, headers, body).into_response())
}

fn next_after(page: &[Order]) -> Option<Uuid> {
    page.get(ROWS_PER_CSV_READ as usize - 1).map(|last| last.id)
}

async fn read(
    app: &App,
    id: Uuid,
    filter: &Filter,
    after: Uuid,
    limit: i64,
) -> Result<Vec<Order>, Fault> {
    // To fill a page with a rare status may take a look at every order.
    let may_take_long = filter.status.is_some() && filter.buyer.is_none();
    let pool = if may_take_long { &app.store().audits } else { &app.store().reads };
    let mut db = pool.get_for(id).await?;
    let found = orders::page(&mut db, id, filter, after, limit).await?;
    if found.is_empty() {
        events::get(&mut db, id).await?;
    }
    Ok(found.into_iter().map(Order::shown).collect())
}
