//! Every error as `application/problem+json` (RFC 9457), with a stable `code`.

use std::sync::Arc;

use axum::{
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_with::rust::double_option;
use utoipa::ToSchema;
use uuid::Uuid;

use super::json::json;
use crate::{
    domain::{Answer, Fault, Refusal},
    engine::Reply,
};

pub const MEDIA_TYPE: &str = "application/problem+json";

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{status} {code}: {detail}")]
pub struct Problem {
    #[schema(value_type = String)]
    pub title: Text,
    pub status: u16,
    /// Stable, for programs.
    #[schema(value_type = String)]
    pub code: Text,
    /// The cause and the field, for people.
    pub detail: String,
    /// With `sold_out`: how many tickets are left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remaining: Option<i64>,
    #[serde(flatten)]
    #[schema(inline, value_type = Particulars)]
    pub particulars: Box<Particulars>,
}

/// The fields that only some codes have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Particulars {
    /// With `sold_out`, `not_on_sale` and `not_together`: the type, if it is the cause.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub ticket_type: Option<Arc<str>>,
    /// With `seat_taken`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub seats: Vec<Arc<str>>,
    /// With `not_on_sale`.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<DateTime<Utc>>)]
    pub opens_at: Option<Option<DateTime<Utc>>>,
    /// With `not_on_sale`.
    #[serde(with = "double_option", skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<DateTime<Utc>>)]
    pub closes_at: Option<Option<DateTime<Utc>>>,
    /// With `outcome_unknown`: the id of the order or event, if it was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Uuid>,
    /// With `outcome_unknown`: the path at which to look for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Whether sending the request again could do its work twice.
    #[serde(skip)]
    forbids_retry: bool,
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
            particulars: Box::default(),
        }
    }

    /// For [`Fault::Unknown`] on a request that makes something. Only a key makes a retry safe.
    pub fn maybe_created(fault: Fault, id: Uuid, location: String, has_key: bool) -> Self {
        let advice = match has_key {
            true => "send it again with the same Idempotency-Key".into(),
            false => format!(
                "it had no Idempotency-Key, so a second request could make a second one: GET {location} tells"
            ),
        };
        let (id, location, forbids_retry) = (Some(id), Some(location), !has_key);
        Self {
            particulars: Box::new(Particulars {
                id,
                location,
                forbids_retry,
                ..Default::default()
            }),
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, fault.code(), format!("{fault}; {advice}"))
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
        let status = match refusal {
            Refusal::KeyMismatch | Refusal::NeedsEngine(_) | Refusal::Invalid(_) => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            Refusal::NoSuchOrder => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        let mut problem = Self::new(status, refusal.code(), &refusal);
        let more = &mut *problem.particulars;
        match refusal {
            Refusal::SoldOut { remaining, ticket_type } => {
                (problem.remaining, more.ticket_type) = (Some(remaining), ticket_type);
            }
            Refusal::NotOnSale { window, ticket_type } => {
                (more.opens_at, more.closes_at) = (Some(window.opens_at), Some(window.closes_at));
                more.ticket_type = ticket_type;
            }
            Refusal::NotTogether { ticket_type, .. } => more.ticket_type = Some(ticket_type),
            Refusal::SeatTaken { seats } => more.seats = seats,
            _ => {}
        }
        problem
    }
}

/// For a reply that is not the success that its route looks for.
impl From<Reply> for Problem {
    fn from(reply: Reply) -> Self {
        match reply {
            Ok(Answer::Refused(refusal)) => refusal.into(),
            Err(fault) => fault.into(),
            Ok(answer) => unreachable!("{answer:?} answers another kind of command"),
        }
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        let (status, advice) = match fault {
            Fault::NoSuchEvent => (StatusCode::NOT_FOUND, ""),
            Fault::StrategyUnavailable(_) => (StatusCode::UNPROCESSABLE_ENTITY, ""),
            Fault::Unknown(_) => (StatusCode::SERVICE_UNAVAILABLE, "; it is safe to send again"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "; nothing was changed"),
        };
        Self::new(status, fault.code(), format_args!("{fault}{advice}"))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = json(status, MEDIA_TYPE, &self);
        match status {
            StatusCode::UNAUTHORIZED => {
                response
                    .headers_mut()
                    .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                if !self.particulars.forbids_retry {
                    response
                        .headers_mut()
                        .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
                }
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
