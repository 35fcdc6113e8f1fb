//! The Shop view's backend, which does what any shop's must: it keeps the token, knows who the
//! visitor is, and passes on only what a visitor may ask. Below `/shop`, paths, bodies and answers
//! are those of the public API.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{FromRequestParts, Path, RawQuery, State},
    http::{HeaderMap, Method, Request, StatusCode, header, request::Parts},
    response::Response,
    routing::{get, post},
};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    balancer::{Balancer, relay},
    role::Teacher,
    trouble::failed,
};
use crate::{
    http::{Body, MAX_BODY, Params, Problem, read_body},
    lab::api::Reply,
};

const PASSED_ON: [&str; 2] = ["idempotency-key", "if-none-match"];

pub struct Shop {
    balancer: Arc<Balancer>,
    authorization: Option<String>,
    /// The one event that visitors can reach.
    hall: Mutex<Option<Uuid>>,
    /// So that visitors who arrive together get the same first hall.
    building: tokio::sync::Mutex<()>,
}

impl Shop {
    pub fn new(balancer: Arc<Balancer>, admin_token: Option<&str>) -> Arc<Self> {
        let authorization = admin_token.map(|token| format!("Bearer {token}"));
        let (hall, building) = Default::default();
        Arc::new(Self { balancer, authorization, hall, building })
    }

    pub fn router(self: Arc<Self>) -> Router {
        Router::new()
            .route("/shop", get(enter).post(new_hall))
            .route("/shop/events/{hall}", get(event))
            .route("/shop/events/{hall}/{part}", get(read).post(place))
            .route("/shop/events/{hall}/orders/{order}/{action}", post(change))
            .with_state(self)
    }

    pub fn hall(&self) -> Option<Uuid> {
        *self.hall.lock()
    }

    fn path_of(&self, hall: &str) -> Result<String, Problem> {
        match self.hall().is_some_and(|open| open.to_string() == hall) {
            true => Ok(format!("/events/{hall}")),
            false => Err(Problem::not_found("this is not the Shop's hall")),
        }
    }

    async fn ask(
        &self,
        method: Method,
        path: &str,
        visitors: &HeaderMap,
        body: Bytes,
    ) -> Result<Reply, Problem> {
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in visitors.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()))
        {
            request = request.header(name, value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.header(header::CONTENT_TYPE, "application/json");
        self.balancer.send(request.body(body).map_err(failed)?).await
    }

    async fn was_deleted(&self, hall: Uuid) -> Result<bool, Problem> {
        let (path, headers) = (format!("/events/{hall}"), HeaderMap::new());
        let reply = self.ask(Method::GET, &path, &headers, Bytes::new()).await?;
        Ok(reply.status == StatusCode::NOT_FOUND)
    }

    async fn build_hall(&self) -> Result<Uuid, Problem> {
        #[derive(Deserialize)]
        struct Created {
            id: Uuid,
        }
        // Each row is two blocks of six, with the aisle between them.
        let rows = |names: &str| -> Vec<Value> {
            let blocks =
                |name| [1, 7].map(|first| json!({"name": name, "seats": 6, "first": first}));
            names.chars().flat_map(blocks).collect()
        };
        let hall = json!({
            "name": "Opening night",
            "capacity": 96,
            "max_per_buyer": 4,
            "hold_seconds": 60,
            "types": [{"name": "Stalls", "rows": rows("ABCDEF")}, {"name": "Balcony", "rows": rows("GH")}],
        });
        let (headers, body) = (HeaderMap::new(), hall.to_string().into());
        let reply = self.ask(Method::POST, "/events", &headers, body).await?;
        let Created { id } = reply.json().map_err(failed)?;
        *self.hall.lock() = Some(id);
        Ok(id)
    }
}

/// A browser makes up a secret, and its buyer id is a hash of that. Everyone sees the id in the
/// feed, and nobody else can act under it.
struct Visitor(String);

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let secret = parts.headers.get("x-visitor").filter(|secret| secret.len() >= 16);
        let secret = secret.ok_or_else(|| {
            Problem::invalid_field("X-Visitor", "send a secret of at least 16 characters")
        })?;
        let hash = Sha256::digest(secret.as_bytes());
        Ok(Self(hash[..12].iter().map(|byte| format!("{byte:02x}")).collect()))
    }
}

impl Visitor {
    fn must_be(&self, buyer: &str) -> Result<(), Problem> {
        match self.0 == buyer {
            true => Ok(()),
            false => Err(Problem::forbidden("a visitor can act only on their own orders")),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoParams {}

#[derive(Deserialize)]
struct OfBuyer {
    buyer: String,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Basket {
    buyer: String,
    items: Value,
}

async fn enter(State(shop): State<Arc<Shop>>, visitor: Visitor) -> Result<Json<Value>, Problem> {
    let _building = shop.building.lock().await;
    let hall = match shop.hall() {
        Some(hall) if !shop.was_deleted(hall).await? => hall,
        _ => shop.build_hall().await?,
    };
    Ok(Json(json!({"hall": hall, "buyer": visitor.0})))
}

async fn new_hall(_: Teacher, State(shop): State<Arc<Shop>>) -> Result<Json<Value>, Problem> {
    let _building = shop.building.lock().await;
    Ok(Json(json!({"hall": shop.build_hall().await?})))
}

async fn event(
    State(shop): State<Arc<Shop>>,
    Path(hall): Path<String>,
    _: Params<NoParams>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    shop.ask(Method::GET, &shop.path_of(&hall)?, &headers, Bytes::new()).await.map(relay)
}

async fn read(
    State(shop): State<Arc<Shop>>,
    Path((hall, part)): Path<(String, String)>,
    RawQuery(query): RawQuery,
    visitor: Visitor,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let query = query.unwrap_or_default();
    match &*part {
        "seats" | "changes" => {}
        "orders" => {
            let asked = serde_urlencoded::from_str(&query).map(|OfBuyer { buyer }| buyer);
            visitor.must_be(&asked.unwrap_or_default())?;
        }
        _ => return Err(not_for_visitors()),
    }
    let path = format!("{}/{part}?{query}", shop.path_of(&hall)?);
    shop.ask(Method::GET, &path, &headers, Bytes::new()).await.map(relay)
}

async fn place(
    State(shop): State<Arc<Shop>>,
    Path((hall, part)): Path<(String, String)>,
    _: Params<NoParams>,
    visitor: Visitor,
    headers: HeaderMap,
    Body(basket): Body<Basket>,
) -> Result<Response, Problem> {
    if !matches!(&*part, "holds" | "waitlist") {
        return Err(not_for_visitors());
    }
    visitor.must_be(&basket.buyer)?;
    let path = format!("{}/{part}", shop.path_of(&hall)?);
    shop.ask(Method::POST, &path, &headers, json!(basket).to_string().into()).await.map(relay)
}

async fn change(
    State(shop): State<Arc<Shop>>,
    Path((hall, order, action)): Path<(String, String, String)>,
    _: Params<NoParams>,
    visitor: Visitor,
    headers: HeaderMap,
    body: axum::body::Body,
) -> Result<Response, Problem> {
    let (Ok(order), "confirm" | "cancel") = (order.parse::<Uuid>(), &*action) else {
        return Err(not_for_visitors());
    };
    let (path, body) =
        (format!("{}/orders/{order}", shop.path_of(&hall)?), read_body(body, MAX_BODY).await?);
    // An order's id is in the feed for all to see, so knowing it proves nothing.
    let found = shop.ask(Method::GET, &path, &HeaderMap::new(), Bytes::new()).await?;
    if found.status != StatusCode::OK {
        return Ok(relay(found));
    }
    visitor.must_be(&found.json::<OfBuyer>().map_err(failed)?.buyer)?;
    shop.ask(Method::POST, &format!("{path}/{action}"), &headers, body).await.map(relay)
}

fn not_for_visitors() -> Problem {
    Problem::forbidden("a visitor can only follow, hold, wait, confirm and cancel")
}
