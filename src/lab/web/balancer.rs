//! One address in front of several instances. Each request goes to the next one in turn, and on
//! to another if that one is down.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    Router,
    extract::{Request, State},
    http::header,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::fleet::Fleet;
use crate::{domain::Fault, http::Problem, lab::api::Reply};

pub struct Balancer {
    fleet: Arc<Fleet>,
    turn: AtomicUsize,
    /// Ends reads that wait for the feed, which would otherwise hold up the exit.
    closing: CancellationToken,
}

impl Balancer {
    pub fn new(fleet: Arc<Fleet>, closing: CancellationToken) -> Arc<Self> {
        Arc::new(Self { fleet, turn: AtomicUsize::new(0), closing })
    }

    /// Forwards every request as it is. The instances check the client's own token.
    pub fn router(self: Arc<Self>) -> Router {
        Router::new().fallback(forward).with_state(self)
    }

    /// A write goes to a second instance only if the first never received it.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Reply, Problem> {
        let mut instances = self.fleet.promising();
        let first = self.turn.fetch_add(1, Relaxed) % instances.len();
        instances.rotate_left(first);
        let (is_read, mut cause) = (request.method().is_safe(), String::new());
        for instance in instances {
            let answer = tokio::select! {
                answer = instance.api.send(request.clone()) => answer,
                () = self.closing.cancelled(), if is_read => Err(anyhow::anyhow!("`up` is stopping")),
            };
            match answer {
                Ok(reply) => return Ok(reply),
                Err(error) if is_read || was_refused(&error) => cause = format!("{error:#}"),
                Err(error) => return Err(Fault::Unknown(format!("{error:#}")).into()),
            }
        }
        Err(Fault::Unavailable(cause).into())
    }
}

fn was_refused(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

async fn forward(
    State(balancer): State<Arc<Balancer>>,
    request: Request,
) -> Result<Response, Problem> {
    let (mut head, body) = request.into_parts();
    let body = crate::http::read_body(body, crate::http::MAX_EVENT_BODY).await?;
    for name in [
        header::HOST,
        header::ORIGIN,
        header::CONNECTION,
        header::TRANSFER_ENCODING,
        header::EXPECT,
    ] {
        head.headers.remove(name);
    }
    balancer.send(Request::from_parts(head, body)).await.map(relay)
}

/// An instance's reply, as our own.
pub fn relay(mut reply: Reply) -> Response {
    for name in [header::CONNECTION, header::TRANSFER_ENCODING] {
        reply.headers.remove(name);
    }
    (reply.status, reply.headers, axum::body::Body::from(reply.body)).into_response()
}
