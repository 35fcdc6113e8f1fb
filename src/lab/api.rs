//! The lab's HTTP client for one instance, or one balancer.
//!
//! It keeps its own idle connections, so that requests in turn use exactly one. hyper-util's `Client`
//! may open a spare while the last is on its way back to the pool, and a load test sets their number.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Method, Request, StatusCode, Uri,
    client::conn::http1::{self, SendRequest},
    header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderValue},
};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
use hyper_util::client::legacy::connect::HttpConnector;
use parking_lot::Mutex;
use rustls::{ClientConfig, RootCertStore};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tower::ServiceExt;
use uuid::Uuid;

use crate::{
    domain::{Event, Order},
    http::{Page, Problem},
};

/// Clones share their connections.
#[derive(Clone)]
pub struct Api {
    base: Uri,
    host: HeaderValue,
    authorization: Option<HeaderValue>,
    timeout: Duration,
    idle: Arc<Mutex<Vec<SendRequest<Full<Bytes>>>>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn problem(&self) -> Option<Problem> {
        serde_json::from_slice(&self.body).ok()
    }

    /// The body of a success. Anything else is an error, which is a [`Problem`] if one was sent.
    pub fn json<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        if self.status.is_success() {
            return serde_json::from_slice(&self.body)
                .context("this is not an answer of the boxoffice API");
        }
        Err(self
            .problem()
            .map_or_else(|| anyhow!("the answer was {}", self.status), anyhow::Error::from))
    }
}

impl Api {
    /// `url` may leave out `http://`, and may have a path under which the API is served.
    pub fn new(url: &str, token: Option<&str>) -> anyhow::Result<Self> {
        const EXPECTED: &str = "an instance's URL must look like http://127.0.0.1:8080";
        let url = url.trim();
        // A bare port would be read as an IP address in one number, and be sent the token.
        anyhow::ensure!(url.parse::<u32>().is_err(), EXPECTED);
        let url = if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        let url = url::Url::parse(&url).context(EXPECTED)?;
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https") && url.authority().find('@').is_none(),
            EXPECTED
        );
        let authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {token}")));
        Ok(Self {
            host: url.authority().try_into()?,
            base: url.as_str().parse().context(EXPECTED)?,
            authorization: authorization
                .transpose()
                .context("a token must not hold control characters")?,
            timeout: Duration::from_secs(60),
            idle: Arc::default(),
        })
    }

    /// The same address, with connections of its own and another timeout for each request.
    pub fn separate(&self, timeout: Duration) -> Self {
        Self { timeout, idle: Arc::default(), ..self.clone() }
    }

    pub fn url(&self) -> String {
        self.base.to_string().trim_end_matches('/').into()
    }

    /// A request with this client's token, for [`Api::send`].
    pub fn request(&self, method: Method, path: &str) -> hyper::http::request::Builder {
        let request = Request::builder()
            .method(method)
            .uri([self.base.path().trim_end_matches('/'), path].concat());
        let request = request.header(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        match &self.authorization {
            Some(authorization) => request.header(AUTHORIZATION, authorization),
            None => request,
        }
    }

    /// Sends the request once. An error means that no answer came.
    pub async fn send(&self, mut request: Request<Bytes>) -> anyhow::Result<Reply> {
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        let exchange = async {
            let mut connection = self.connection().await?;
            let (head, body) = connection.send_request(request.map(Full::new)).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            self.idle.lock().push(connection);
            anyhow::Ok(Reply { status: head.status, headers: head.headers, body })
        };
        let reply = tokio::time::timeout(self.timeout, exchange)
            .await
            .unwrap_or_else(|_| Err(anyhow!("timed out")));
        reply.with_context(|| format!("no answer from {}", self.url()))
    }

    async fn connection(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let next_idle = || self.idle.lock().pop();
        while let Some(mut connection) = next_idle() {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let connect = Box::pin(CONNECTOR.clone().oneshot(self.base.clone()));
        let (connection, driver) = http1::Builder::new()
            .writev(false)
            .handshake(connect.await.map_err(|e| anyhow!(e))?)
            .await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    pub async fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> anyhow::Result<Reply> {
        let body = body.map(Value::to_string).unwrap_or_default();
        self.send(self.request(method, path).body(body.into())?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.call(Method::GET, path, None).await?.json()
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: impl Serialize,
    ) -> anyhow::Result<T> {
        self.call(Method::POST, path, Some(&serde_json::to_value(body)?)).await?.json()
    }

    pub async fn event(&self, id: Uuid) -> anyhow::Result<Event> {
        self.get(&format!("/events/{id}")).await
    }

    /// Every order of the event.
    pub async fn orders(&self, event_id: Uuid) -> anyhow::Result<Vec<Order>> {
        self.all(&format!("/events/{event_id}/orders")).await
    }

    /// Every page of a list.
    pub async fn all<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<Vec<T>> {
        let (mut items, mut next) = (Vec::new(), Some(Uuid::nil()));
        while let Some(after) = next {
            let page: Page<T> = self.get(&format!("{path}?limit=1000&after={after}")).await?;
            items.extend(page.items);
            next = page.next;
        }
        Ok(items)
    }
}

static CONNECTOR: LazyLock<HttpsConnector<HttpConnector>> = LazyLock::new(|| {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    // A machine with no certificates can still speak plain HTTP.
    #[allow(
        deprecated,
        reason = "the Postgres and Redis clients use ring too, and it needs no CMake"
    )]
    let tls = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls = tls.with_safe_default_protocol_versions().expect("ring has every default version");
    let roots = tls.clone().with_native_roots();
    let roots = roots.unwrap_or_else(|_| tls.with_root_certificates(RootCertStore::empty()));
    (tcp, roots.with_no_client_auth()).into()
});
