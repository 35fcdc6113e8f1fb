//! One address in front of several instances. Each request goes to the next one in turn.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Router,
    extract::{Request, State},
    http::header,
    response::{IntoResponse, Response},
};

use super::Fleet;
use crate::{fault::Fault, http::Problem};

struct Balancer {
    fleet: Arc<Fleet>,
    turn: AtomicUsize,
}

/// Forwards every request as it is. The instances check the client's own token.
pub fn router(fleet: Arc<Fleet>) -> Router {
    Router::new()
        .fallback(forward)
        .with_state(Arc::new(Balancer { fleet, turn: AtomicUsize::new(0) }))
}

async fn forward(
    State(balancer): State<Arc<Balancer>>,
    request: Request,
) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    let body = crate::http::read_body(body).await?;
    for name in [
        header::HOST,
        header::ORIGIN,
        header::CONNECTION,
        header::TRANSFER_ENCODING,
        header::EXPECT,
    ] {
        head.headers.remove(name);
    }
    let instance = balancer.fleet.instance(balancer.turn.fetch_add(1, Relaxed));
    let is_read = head.method.is_safe();
    let mut reply =
        instance.send(Request::from_parts(head, body)).await.map_err(|error| match is_read {
            true => Fault::Unavailable(format!("{error:#}")),
            false => Fault::Unknown(format!("{error:#}")),
        })?;
    for name in [header::CONNECTION, header::TRANSFER_ENCODING] {
        reply.headers.remove(name);
    }
    Ok((reply.status, reply.headers, axum::body::Body::from(reply.body)).into_response())
}
