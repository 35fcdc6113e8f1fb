//! The seat map.

use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use super::{
    Problem, Shared,
    access::Seller,
    extract::{Ids, NoInput},
    json::json,
};
use crate::{
    domain::{Block, Hall},
    store::{feed::Cursor, halls},
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SeatRows {
    /// Empty for an event without seats.
    pub rows: Vec<SeatRow>,
    /// Pass it as `after` to `GET /events/{id}/changes` for all that happens from here on.
    pub cursor: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SeatRow {
    #[serde(rename = "type")]
    pub ticket_type: String,
    pub name: String,
    pub first: u32,
    /// A character for each seat: `-` free, `h` held, `s` sold.
    #[schema(example = "ss-hh---")]
    pub seats: String,
}

/// Read which seats are free
#[utoipa::path(get, path = "/events/{id}/seats", operation_id = "get_seats", tag = "events",
    security(("sales" = []), ("admin" = [])), params(("id" = Uuid, Path)),
    responses(
        (status = 200, description = "The seat map, with an `ETag`", body = SeatRows),
        (status = 304, description = "It still has the `ETag` that `If-None-Match` names")))]
pub async fn get(
    _: Seller,
    State(app): State<Shared>,
    Ids(id): Ids<Uuid>,
    headers: HeaderMap,
    _: NoInput,
) -> Result<Response, Problem> {
    let cache = &app.sales.shop.engine.cache;
    let map =
        halls::read(&mut app.store().reads.get_for(id).await?, id, cache.seat_map(id)).await?;
    cache.remember_seat_map(id, map.clone());

    let tag = format!("\"{}\"", map.version);
    let known =
        headers.get_all(header::IF_NONE_MATCH).into_iter().filter_map(|it| it.to_str().ok());
    // A proxy that compresses makes the tag weak.
    let is_current = |sent: &str| [&*tag, "*"].contains(&sent.trim().trim_start_matches("W/"));
    let response = match known.flat_map(|tags| tags.split(',')).any(is_current) {
        true => StatusCode::NOT_MODIFIED.into_response(),
        false => {
            let cursor = Cursor::after(map.version).to_string();
            json(StatusCode::OK, "application/json", &SeatRows { rows: rows(&map.hall), cursor })
        }
    };
    Ok(([(header::ETAG, tag), (header::CACHE_CONTROL, "no-cache".into())], response)
        .into_response())
}

fn rows(hall: &Hall) -> Vec<SeatRow> {
    let states = hall.states();
    let row = |block: &Block| SeatRow {
        ticket_type: hall.seating.type_of(block).to_string(),
        name: block.name.to_string(),
        first: block.first,
        seats: block.seats.clone().map(|seat| char::from(states[seat as usize] as u8)).collect(),
    };
    hall.seating.blocks().iter().map(row).collect()
}
