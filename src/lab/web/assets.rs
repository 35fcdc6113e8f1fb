//! The page's files, embedded in the binary.

use axum::{
    extract::Path,
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};

use crate::http::Problem;

/// The report has these inside it.
pub const SHARED_STYLES: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/drawings.css"),
    include_str!("assets/timelines.css"),
);

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[("shared.css", SHARED_STYLES), $(($name, include_str!(concat!("assets/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "controls.css",
    "crowd.js",
    "dom.js",
    "failures.js",
    "hall.js",
    "link.js",
    "main.js",
    "page.css",
    "race.js",
    "replay.js",
    "seats.js",
    "shop-client.js",
    "shop-words.js",
    "shop.css",
    "shop.js",
    "source.js",
    "step.css",
    "step.js",
    "theme.js",
];

/// Nothing inline and nothing from outside, so text that slipped through as markup cannot run.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub async fn file(Path(name): Path<String>) -> Result<Response, Problem> {
    let found = FILES.iter().find(|(known, _)| *known == name);
    let (_, content) = found.ok_or_else(|| Problem::not_found("the page has no such file"))?;
    let media_type = match name.ends_with(".css") {
        true => "text/css; charset=utf-8",
        false => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *content).into_response())
}

pub async fn add_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    response.headers_mut().extend(headers.map(|(name, v)| (name, HeaderValue::from_static(v))));
    response
}
