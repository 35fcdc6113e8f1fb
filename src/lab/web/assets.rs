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

const FILES: [(&str, &str); 9] = [
    ("shared.css", SHARED_STYLES),
    ("page.css", concat!(include_str!("assets/page.css"), include_str!("assets/step.css"))),
    ("main.js", include_str!("assets/main.js")),
    ("api.js", include_str!("assets/api.js")),
    ("dom.js", include_str!("assets/dom.js")),
    ("race.js", include_str!("assets/race.js")),
    ("seats.js", include_str!("assets/seats.js")),
    ("step.js", include_str!("assets/step.js")),
    ("failures.js", include_str!("assets/failures.js")),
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
    ];
    response.headers_mut().extend(headers.map(|(name, v)| (name, HeaderValue::from_static(v))));
    response
}
