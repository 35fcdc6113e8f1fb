//! Writing JSON.

use axum::{
    http::{HeaderValue, StatusCode, header::CONTENT_TYPE},
    response::Response,
};
use serde::Serialize;

pub fn json(status: StatusCode, media_type: &'static str, value: &impl Serialize) -> Response {
    let mut body = Vec::with_capacity(384);
    serde_json::to_writer(&mut body, value).expect("the API's types are plain data");
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
