//! The instances behind the page: launched by this program, or found at the URLs that it was given.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use hyper::{Method, StatusCode};
use parking_lot::RwLock;
use serde::Deserialize;
use url::Url;

use crate::{
    http::Tokens,
    lab::{api::Api, cluster::Cluster},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// How often the URLs are looked up again, to follow instances that come and go.
const LOOK_AGAIN: Duration = Duration::from_secs(5);
/// Any route that needs the admin token.
const GUARDED: &str = "/jobs";

pub struct Fleet {
    /// Never empty.
    instances: RwLock<Vec<Api>>,
    urls: Vec<String>,
    pub tokens: Tokens,
    /// The servers, if this program launched them.
    pub cluster: Option<Cluster>,
}

impl Fleet {
    pub fn launched(cluster: Cluster) -> anyhow::Result<Self> {
        let (instances, tokens) = (cluster.apis()?.into(), cluster.plan.tokens.clone());
        Ok(Self { instances, urls: Vec::new(), tokens, cluster: Some(cluster) })
    }

    /// Each URL must lead to at least one lab instance.
    pub async fn attach(urls: Vec<String>, tokens: Tokens) -> anyhow::Result<Self> {
        let mut found = BTreeMap::new();
        for url in &urls {
            found.extend(discover(url, &tokens).await.context("cannot attach to --url")?);
        }
        Ok(Self {
            instances: RwLock::new(found.into_values().collect()),
            urls,
            tokens,
            cluster: None,
        })
    }

    pub fn instances(&self) -> Vec<Api> {
        self.instances.read().clone()
    }

    /// The instance whose turn it is.
    pub fn instance(&self, turn: usize) -> Api {
        let instances = self.instances.read();
        instances[turn % instances.len()].clone()
    }

    /// Keeps the list of attached instances current. Never returns.
    pub async fn follow(&self) {
        loop {
            tokio::time::sleep(LOOK_AGAIN).await;
            let found = join_all(self.urls.iter().map(|url| discover(url, &self.tokens))).await;
            let found: BTreeMap<_, _> = found.into_iter().flatten().flatten().collect();
            let mut instances = self.instances.write();
            if !found.is_empty() && !found.values().map(Api::url).eq(instances.iter().map(Api::url))
            {
                *instances = found.into_values().collect();
            }
        }
    }
}

/// The instances at a URL, by their names. A host name with several addresses is several instances,
/// and each is spoken to by its own address, because a stepped buyer lives on one of them.
async fn discover(url: &str, tokens: &Tokens) -> anyhow::Result<Vec<(String, Api)>> {
    let url = Url::parse(&Api::new(url, None)?.url())?;
    let mut urls = vec![url.clone()];
    // A certificate is for the name, so an https URL stays as it is.
    if let (Some(name), "http") = (url.domain(), url.scheme()) {
        let addresses = tokio::net::lookup_host((name, 0)).await;
        let addresses = addresses.with_context(|| format!("cannot find the host {name}"))?;
        let at = |address: std::net::SocketAddr| {
            let mut url = url.clone();
            url.set_ip_host(address.ip()).ok().map(|()| url)
        };
        urls = addresses.filter_map(at).collect();
        urls.sort();
    }
    let probes = join_all(urls.iter().map(|url| probe(url.as_str(), tokens))).await;
    match probes.iter().any(Result::is_ok) {
        true => Ok(probes.into_iter().flatten().collect()),
        false => probes.into_iter().collect(),
    }
}

async fn probe(url: &str, tokens: &Tokens) -> anyhow::Result<(String, Api)> {
    #[derive(Deserialize)]
    struct Health {
        instance: String,
        lab: bool,
    }
    let api = Api::new(url, tokens.admin())?;
    let (ours, stranger) =
        (api.separate(PROBE_TIMEOUT), Api::new(url, None)?.separate(PROBE_TIMEOUT));
    let Health { instance, lab } = ours.get("/healthz").await?;
    ensure!(lab, "{url} was not started with --lab, which the page needs");
    ensure!(
        stranger.get::<Health>("/healthz").await?.instance == instance,
        "{url} is a balancer, and stepping needs each instance's own URL"
    );
    let status = async |api: &Api| anyhow::Ok(api.call(Method::GET, GUARDED, None).await?.status);
    ensure!(
        !matches!(status(&ours).await?, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN),
        "{url} wants its admin token: set BOXOFFICE_ADMIN_TOKEN to it"
    );
    // The API is forwarded as it comes, so our token would guard nothing.
    ensure!(
        !tokens.any_set() || status(&stranger).await? == StatusCode::UNAUTHORIZED,
        "{url} has no token, though one is set here: give both the same, or neither"
    );
    Ok((instance, api))
}
