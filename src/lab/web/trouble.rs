//! What went wrong behind the page, in words that the page can show.

use axum::http::StatusCode;

use crate::http::Problem;

/// Less an instance's advice, such as "nothing was changed". That speaks of one request, and a
/// click on the page makes several.
pub fn cause(error: &anyhow::Error) -> String {
    let words = |cause: &(dyn std::error::Error + 'static)| match cause.downcast_ref::<Problem>() {
        Some(problem) => problem.detail.split("; ").next().unwrap_or_default().to_owned(),
        None => cause.to_string(),
    };
    error.chain().map(words).collect::<Vec<_>>().join(": ")
}

pub fn failed(error: impl Into<anyhow::Error>) -> Problem {
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", cause(&error.into()))
}
