//! Accepting connections, bounding them, and draining them. `axum::serve` has no timeouts, a short
//! backlog and an unbounded drain, so hyper is driven directly.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    http::{HeaderName, HeaderValue, Request},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::Semaphore,
    time::{Instant, sleep, timeout},
};
use tokio_io_timeout::TimeoutStream;
use tower::Service;
use uuid::Uuid;

use super::{Problem, Tokens, access};
use crate::domain::Fault;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_HEAD: usize = 16 * 1024;
/// Connections past the limit, which get one short turn: a health check, or a 503.
const SPARE_CONNECTIONS: usize = 128;
const SPARE_TIMEOUT: Duration = Duration::from_secs(1);
/// Longer than any sale can take with the default deadline.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

pub fn bind(address: SocketAddr, tokens: &Tokens) -> anyhow::Result<TcpListener> {
    anyhow::ensure!(
        address.ip().is_loopback() || tokens.any_set(),
        "with no token set, anyone who can reach {address} could sell and cancel: \
         set BOXOFFICE_ADMIN_TOKEN, or listen on 127.0.0.1"
    );
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(16_384)
    };
    listen().with_context(|| {
        format!("cannot listen on {address} (choose another address with --listen)")
    })
}

/// What stands between the socket and the routes.
pub struct Front {
    pub router: Router,
    /// No token is set, so only this machine's own programs are served.
    pub local_only: bool,
    pub max_connections: usize,
    /// For a request's head to arrive, which also ends idle connections, and for a write to move.
    pub client_timeout: Duration,
}

impl Front {
    /// Serves until `shutdown`, then finishes the requests in flight.
    pub async fn serve(self, listener: TcpListener, shutdown: impl Future<Output = ()>) {
        let slots = Arc::new(Semaphore::new(self.max_connections + SPARE_CONNECTIONS));
        let (front, graceful) = (Arc::new(self), GracefulShutdown::new());
        let accept = async {
            while let Ok(slot) = slots.clone().acquire_owned().await {
                let Ok((socket, _)) = listener.accept().await else {
                    sleep(Duration::from_millis(50)).await; // out of file descriptors, most likely
                    continue;
                };
                let is_spare = slots.available_permits() < SPARE_CONNECTIONS;
                let patience = if is_spare { SPARE_TIMEOUT } else { front.client_timeout };
                socket.set_nodelay(true).ok();
                let mut socket = TimeoutStream::new(socket);
                socket.set_write_timeout(Some(patience));

                let front = front.clone();
                let service = service_fn(move |request| front.clone().answer(request, is_spare));
                let mut http = http1::Builder::new();
                // With half_close, a client that hangs up does not cancel its sale part-way.
                http.half_close(true).keep_alive(!is_spare).writev(false).max_buf_size(MAX_HEAD);
                http.timer(TokioTimer::new()).header_read_timeout(patience);
                let connection =
                    graceful.watch(http.serve_connection(TokioIo::new(Box::pin(socket)), service));
                tokio::spawn(async move {
                    connection.await.ok();
                    drop(slot);
                });
            }
        };
        tokio::select! {
            () = accept => {}
            () = shutdown => {}
        }
        drop(listener);
        if timeout(DRAIN_TIMEOUT, graceful.shutdown()).await.is_err() {
            tracing::warn!("stopping with connections still open");
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        is_spare: bool,
    ) -> Result<Response, Infallible> {
        let id = request
            .headers()
            .get(REQUEST_ID)
            .filter(|id| (1..=128).contains(&id.len()) && id.to_str().is_ok())
            .cloned()
            .unwrap_or_else(new_request_id);
        let (method, uri) = (request.method().clone(), request.uri().clone());

        let refusal = match self.local_only.then(|| access::require_local(request.headers())) {
            Some(Err(problem)) => Some(problem),
            _ if is_spare && !matches!(uri.path(), "/healthz" | "/readyz") => {
                Some(Fault::Overloaded.into())
            }
            _ => None,
        };
        let mut response = match refusal {
            Some(problem) => problem.into_response(),
            None => self.router.clone().call(request).await?,
        };

        let (request_id, path, status) = (id.to_str().ok(), uri.path(), response.status().as_u16());
        match response.extensions().get::<Problem>() {
            Some(Problem { code, detail, .. }) if may_warn() => {
                tracing::warn!(request_id, %method, path, status, %code, detail, "request failed");
            }
            _ => tracing::debug!(request_id, %method, path, status, "request"),
        }
        response.headers_mut().insert(REQUEST_ID, id);
        Ok(response)
    }
}

fn new_request_id() -> HeaderValue {
    HeaderValue::from_str(Uuid::new_v4().simple().encode_lower(&mut Uuid::encode_buffer()))
        .expect("hex digits")
}

/// In an outage every request fails, and one line a second says so well enough.
fn may_warn() -> bool {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock();
    let due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1));
    if due {
        *last = Some(Instant::now());
    }
    due
}
