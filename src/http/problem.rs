//! Every error as `application/problem+json` (RFC 9457), with a stable `code`.

use axum::{
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{domain::Refusal, fault::Fault};

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{status} {code}: {detail}")]
pub struct Problem {
    #[schema(value_type = String)]
    pub title: Text,
    pub status: u16,
    /// Stable, for programs.
    #[schema(value_type = String, example = "sold_out")]
    pub code: Text,
    /// The cause and the field, for people.
    pub detail: String,
    /// With `sold_out`: how many tickets are left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remaining: Option<i64>,
}

type Text = std::borrow::Cow<'static, str>;

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        let title = status.canonical_reason().unwrap_or_default().into();
        Self {
            title,
            status: status.as_u16(),
            code: code.into(),
            detail: detail.to_string(),
            remaining: None,
        }
    }

    pub fn invalid(status: StatusCode, detail: impl ToString) -> Self {
        Self::new(status, "invalid_request", detail)
    }

    pub fn invalid_field(field: &str, cause: impl std::fmt::Display) -> Self {
        Self::invalid(StatusCode::UNPROCESSABLE_ENTITY, format!("{field}: {cause}"))
    }

    pub fn not_found(detail: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", detail)
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let (status, remaining) = match refusal {
            Refusal::SoldOut { remaining } => (StatusCode::CONFLICT, Some(remaining)),
            Refusal::KeyMismatch => (StatusCode::UNPROCESSABLE_ENTITY, None),
            Refusal::NoSuchOrder => (StatusCode::NOT_FOUND, None),
            _ => (StatusCode::CONFLICT, None),
        };
        Self { remaining, ..Self::new(status, refusal.code(), refusal) }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let (status, advice) = match fault {
            Fault::NoSuchEvent => (StatusCode::NOT_FOUND, ""),
            Fault::StrategyUnavailable(_) => (StatusCode::UNPROCESSABLE_ENTITY, ""),
            Fault::Unknown(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "; retry, with the same Idempotency-Key if it had one",
            ),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "; nothing was changed"),
        };
        Self::new(status, fault.code(), format_args!("{fault}{advice}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = super::extract::json(status, MEDIA_TYPE, &self);
        match status {
            StatusCode::UNAUTHORIZED => {
                response
                    .headers_mut()
                    .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                response.extensions_mut().insert(self); // for the log
            }
            _ => {}
        }
        response
    }
}

pub async fn no_such_route() -> Problem {
    Problem::not_found("there is no such route; /docs lists them")
}

/// The docs page answers a missing file with an empty body.
pub async fn explain_missing_file(response: Response) -> Response {
    match response.status() {
        StatusCode::NOT_FOUND => no_such_route().await.into_response(),
        _ => response,
    }
}

pub async fn wrong_method(method: Method) -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        format!("this route does not take {method}"),
    )
}
