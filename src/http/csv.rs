//! Orders as CSV, written so that a spreadsheet shows users' text as text.

use std::borrow::Cow;

use axum::http::{HeaderMap, header::ACCEPT};
use chrono::{DateTime, SecondsFormat, Utc};

use crate::domain::{Item, Order};

/// What a spreadsheet reads as part of a number, a date or a time.
const NUMERIC_WORDS: &str = "e t z a p am pm st nd rd th jan january feb february mar march apr april \
    may jun june jul july aug august sep sept september oct october nov november dec december";

/// Whether `Accept` ranks CSV above JSON.
pub fn is_preferred(headers: &HeaderMap) -> bool {
    let weight = |wanted: &str| {
        let values = headers.get_all(ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
        let mut ranges = values.flat_map(|value| value.split(',')).map(|range| range.split(';'));
        ranges.find_map(|mut parts| {
            parts.next().filter(|media_type| media_type.trim().eq_ignore_ascii_case(wanted))?;
            Some(parts.find_map(|part| part.trim().strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
        })
    };
    weight("text/csv").unwrap_or(0.0_f32) > weight("application/json").unwrap_or(0.0)
}

/// It starts with a byte-order mark, without which Excel does not read UTF-8.
pub fn heading() -> Vec<u8> {
    "\u{feff}id,event_id,buyer,quantity,status,items,created_at,expires_at,confirmed_at,ended_at\r\n".into()
}

pub fn rows(orders: &[Order]) -> Vec<u8> {
    let time = |time: Option<DateTime<Utc>>| {
        time.map(|time| time.to_rfc3339_opts(SecondsFormat::Micros, true)).unwrap_or_default()
    };
    // All text is quoted, because a spreadsheet may split at a semicolon or a tab too.
    let mut writer = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .terminator(csv::Terminator::CRLF)
        .from_writer(Vec::new());
    for order in orders {
        let items = order.items.iter().map(describe).collect::<Vec<_>>().join("; ");
        let row = (
            (
                order.id,
                order.event_id,
                as_text(&order.buyer),
                order.quantity,
                order.status,
                as_text(&items),
            ),
            [Some(order.created_at), order.expires_at, order.confirmed_at, order.ended_at]
                .map(time),
        );
        writer.serialize(row).expect("writing to memory");
    }
    writer.into_inner().expect("writing to memory")
}

/// Like `stalls x2 (A-7 A-8)`.
fn describe(item: &Item) -> String {
    match item.seats.as_slice() {
        [] => format!("{} x{}", item.ticket_type, item.quantity),
        seats => format!("{} x{} ({})", item.ticket_type, item.quantity, seats.join(" ")),
    }
}

/// With an apostrophe in front, if a spreadsheet would take it for a formula or a value. One that
/// starts with an apostrophe gets another, so a program always removes the first.
fn as_text(text: &str) -> Cow<'_, str> {
    let is_one_of =
        |list: &str, word: &str| list.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let mut words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_value = is_one_of("true false", text.trim())
        || text.contains(char::is_numeric) && words.all(|word| is_one_of(NUMERIC_WORDS, word));
    match is_value || text.starts_with(|c: char| !c.is_alphanumeric()) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}
