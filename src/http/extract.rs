//! Reading requests and writing JSON. axum's own extractors answer in plain text, so these stand
//! in for them, and name the field that is wrong.

use std::time::Duration;

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE, request::Parts},
    response::Response,
};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::{Serialize, de::DeserializeOwned};

use super::Problem;

const MAX_BODY: usize = 16 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// A JSON object in the request's body.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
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
        parse(&read_body(request.into_body()).await?).map(Self)
    }
}

/// Reads a body within the limits of size and time.
pub async fn read_body(body: axum::body::Body) -> Result<bytes::Bytes, Problem> {
    let (status, cause) =
        match tokio::time::timeout(BODY_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
            Ok(Ok(body)) => return Ok(body.to_bytes()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("is larger than {MAX_BODY} bytes"))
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

pub fn json(status: StatusCode, media_type: &'static str, value: &impl Serialize) -> Response {
    let mut body = Vec::with_capacity(320);
    serde_json::to_writer(&mut body, value).expect("the API's types are plain data");
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
