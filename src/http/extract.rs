//! Reading requests. axum's own extractors answer in plain text, so these stand
//! in for them, and name the field that is wrong. Every route takes one for its query string and one
//! for its body, so that nothing a client sends is ignored.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderName, HeaderValue, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::Response,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use super::problem::Problem;
use crate::domain::Text;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const MAX_BODY: usize = 16 * 1024;
/// An event's body has room for its rows.
pub const MAX_EVENT_BODY: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A JSON object in the request's body, of up to `LIMIT` bytes.
pub struct Body<T, const LIMIT: usize = MAX_BODY>(pub T);

impl<T: DeserializeOwned, S: Sync, const LIMIT: usize> FromRequest<S> for Body<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        // Another site's form cannot send this type, which is one reason to insist on it.
        let media_type = request
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        if !media_type
            .is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case("application/json"))
        {
            return Err(Problem::invalid(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type: must be application/json",
            ));
        }
        parse(&read_body(request.into_body(), LIMIT).await?).map(Self)
    }
}

/// A JSON object that may be left out. Clients' ways to send nothing are taken under any media type.
pub struct OptionalBody<T>(pub T);

impl<T: DeserializeOwned + Default, S: Sync> FromRequest<S> for OptionalBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        match read_body(request.into_body(), MAX_BODY).await?.trim_ascii() {
            b"" | b"null" => Ok(Self(T::default())),
            bytes => parse(bytes).map(Self),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

pub type NoParams = Params<Nothing>;
pub type NoBody = OptionalBody<Nothing>;

/// Neither a query string nor a body.
pub struct NoInput;

impl<S: Sync> FromRequest<S> for NoInput {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let (mut parts, body) = request.into_parts();
        NoParams::from_request_parts(&mut parts, state).await?;
        NoBody::from_request(Request::from_parts(parts, body), state).await.map(|_| Self)
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct IdempotencyKey {
    /// Makes the request safe to send again: it then gives what the first one made.
    #[param(rename = "Idempotency-Key", value_type = Option<String>, nullable = false, min_length = 1, max_length = 255)]
    pub key: Option<Arc<str>>,
}

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let mut sent = parts.headers.get_all(IDEMPOTENCY_KEY).into_iter();
        let key = sent.next().map(|key| match str::from_utf8(key.as_bytes()) {
            _ if sent.any(|other| other != key) => Err("was sent twice, with two values".into()),
            Ok(key) => key.parse::<Text>(),
            Err(_) => Err("must be UTF-8".into()),
        });
        let key =
            key.transpose().map_err(|cause| Problem::invalid_field("Idempotency-Key", cause))?;
        Ok(Self { key: key.map(Text::into_inner) })
    }
}

/// Marks the answer to a request whose key had been used for it already.
pub fn replayed(mut response: Response) -> Response {
    response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    response
}

/// Reads a body within the limits of size and time.
pub async fn read_body(body: axum::body::Body, limit: usize) -> Result<bytes::Bytes, Problem> {
    let (status, cause) =
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, limit).collect()).await {
            Ok(Ok(body)) => return Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("is larger than {limit} bytes"))
            }
            Ok(Err(error)) => (StatusCode::BAD_REQUEST, format!("cannot be read: {error}")),
            Err(_) => {
                (StatusCode::REQUEST_TIMEOUT, format!("did not arrive within {BODY_TIMEOUT:?}"))
            }
        };
    Err(Problem::invalid(status, format!("the body {cause}")))
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    // Windows tools save JSON with a byte-order mark.
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // serde would also fill a struct from an array.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid(
            StatusCode::BAD_REQUEST,
            "the body must be a JSON object, in UTF-8",
        ));
    }
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the path costs time, so only a body that has failed is parsed that way.
        let tracked = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(bytes),
        );
        let detail = tracked.err().map_or_else(|| error.to_string(), |tracked| tracked.to_string());
        match error.is_data() {
            true => Problem::invalid(StatusCode::UNPROCESSABLE_ENTITY, detail),
            false => Problem::invalid(
                StatusCode::BAD_REQUEST,
                format!("the body is not valid JSON: {detail}"),
            ),
        }
    })
}

/// The query string.
pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        parsed.map(Self).map_err(|error| Problem::invalid(StatusCode::UNPROCESSABLE_ENTITY, error))
    }
}

/// The ids in the path. One that is malformed names nothing, so it is a 404.
pub struct Ids<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Ids<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(ids)| Self(ids))
            .map_err(|_| Problem::not_found("the path has a malformed id; ids are UUIDs"))
    }
}
