//! An event's seat map: read whole, or brought up to date from the feed.

use std::sync::Arc;

use serde::de::IgnoredAny;
use tokio_postgres::Row;
use uuid::Uuid;

use super::{connection::Db, details::Details, json::parsed_if_any};
use crate::domain::{self, Event, Fault, Hall, SeatState, Seating, Status};

/// A hall, and the state of its event that it shows.
#[derive(Clone)]
pub struct SeatMap {
    pub hall: Hall,
    pub terms: i64,
    pub version: i64,
}

impl SeatMap {
    pub fn of(event: &Event, hall: Hall) -> Self {
        Self { hall, terms: event.terms, version: event.version }
    }

    pub fn shows(&self, event: &Event) -> bool {
        (self.terms, self.version) == (event.terms, event.version)
    }
}

/// The map as it is now. `known` is an earlier copy. An event without seats has an empty hall.
pub async fn read(db: &mut Db, event_id: Uuid, known: Option<SeatMap>) -> Result<SeatMap, Fault> {
    // A version that a failover took back would come again for another change, unnoticed.
    let select = "SELECT hall.terms, hall.version, types, taken, changes,
                         CASE WHEN hall.version IS DISTINCT FROM $3 THEN boxoffice_await_standby(id) END
                  FROM events, boxoffice_hall(id, $2, $3) hall WHERE id = $1 AND hall.terms IS NOT NULL";
    let (terms, version) = stamp(known.as_ref());
    let row = db.read_durable(select, &[&event_id, &terms, &version]).await?.pop();
    updated(known, row.ok_or(Fault::NoSuchEvent)?).await
}

pub(super) fn stamp(known: Option<&SeatMap>) -> (Option<i64>, Option<i64>) {
    known.map(|known| (known.terms, known.version)).unzip()
}

/// From a row that starts with the columns of `boxoffice_hall`.
pub(super) async fn updated(known: Option<SeatMap>, row: Row) -> Result<SeatMap, Fault> {
    let (terms, version) = (row.try_get(0)?, row.try_get(1)?);
    let is_whole = parsed_if_any::<IgnoredAny>(&row, 2)?.is_some();
    let hall = match known.filter(|known| known.terms == terms && !is_whole) {
        Some(known) => caught_up(known.hall, &row)?,
        // A full hall takes tens of milliseconds, in which other events must go on selling.
        None => tokio::task::spawn_blocking(move || whole(&row)).await.map_err(unreadable)??,
    };
    Ok(SeatMap { hall, terms, version })
}

fn changes(row: &Row) -> Result<Vec<(Status, Details<'static>)>, Fault> {
    Ok(parsed_if_any(row, 4)?.unwrap_or_default())
}

fn caught_up(mut hall: Hall, row: &Row) -> Result<Hall, Fault> {
    for (status, Details { items, released, .. }) in changes(row)? {
        hall.follow(&released, status, &items);
    }
    Ok(hall)
}

fn whole(row: &Row) -> Result<Hall, Fault> {
    let types: Vec<(String, Vec<domain::Row>)> = parsed_if_any(row, 2)?.unwrap_or_default();
    let seating = Seating::new(types.iter().map(|(name, rows)| (&**name, &**rows)));
    let seating = Arc::new(seating.map_err(unreadable)?);
    let (taken, holds) = (row.try_get::<_, Option<Vec<&str>>>(3)?, changes(row)?);
    let held = holds.iter().flat_map(|(_, hold)| hold.items.iter()).flat_map(|item| &item.seats);
    let states = (taken.into_iter().flatten().map(|name| (name, SeatState::Sold)))
        .chain(held.map(|name| (&**name, SeatState::Held)))
        .filter_map(|(name, state)| Some((seating.find(name)?, state)));
    Ok(Hall::new(seating.clone(), states))
}

fn unreadable(cause: impl std::fmt::Display) -> Fault {
    Fault::Unavailable(format!("the seat map cannot be read: {cause}"))
}
