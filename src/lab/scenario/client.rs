//! An actor who is an ordinary client of the API.

use hyper::Method;
use serde_json::json;
use uuid::Uuid;

use crate::lab::api::{Api, Reply};

/// Asks for one ticket. Gives the request as a timeline shows it, and the reply if one came.
pub async fn purchase(
    shop: &Api,
    event_id: Uuid,
    buyer: &str,
    key: Option<&str>,
) -> (String, anyhow::Result<Reply>) {
    let mut request = shop.request(Method::POST, &format!("/events/{event_id}/purchases"));
    let mut line = "POST /purchases".to_owned();
    if let Some(key) = key {
        request = request.header("Idempotency-Key", key);
        line += &format!(" with Idempotency-Key: {key}");
    }
    let body = json!({"buyer": buyer}).to_string();
    (line, async { shop.send(request.body(body.into())?).await }.await)
}
