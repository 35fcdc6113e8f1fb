//! Finding the lab instances behind a URL that `up` was given.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use hyper::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use crate::{http::Tokens, lab::api::Api};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// Any route that needs the admin token.
const GUARDED: &str = "/jobs";

/// The instances at a URL, by their names. A host name with several addresses is several instances,
/// and each is spoken to by its own address, because a stepped buyer lives on one of them.
pub async fn discover(url: &str, tokens: &Tokens) -> anyhow::Result<Vec<(String, Api)>> {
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
