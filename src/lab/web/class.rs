//! The student link. It has an address of its own, so the API and the teacher's page can stay on
//! loopback while a class reaches this one.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::{Context, anyhow, ensure};
use qrcode::{
    QrCode,
    render::{svg, unicode::Dense1x2},
};
use tokio::net::TcpListener;
use url::Url;

use crate::http::{self, Tokens};

pub struct Class {
    pub link: Url,
    code: QrCode,
    pub(super) listener: TcpListener,
    /// The link's key, which its page sends as a bearer token.
    pub(super) key: Tokens,
}

impl Class {
    /// `url` is where students reach `address`, if not directly. With no `key`, one is made up.
    pub fn open(address: SocketAddr, url: Option<Url>, key: Option<&str>) -> anyhow::Result<Self> {
        let random = format!("{:016x}", rand::random::<u64>());
        let secret = key.map(str::trim).filter(|key| !key.is_empty()).unwrap_or(&random);
        let is_plain = secret.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_plain, "--student-key: use only ASCII letters, digits and punctuation");
        let key = Tokens { admin_token: Some(secret.into()), sales_token: None };
        let listener = http::bind(address, &key).map_err(|error| {
            anyhow!("--students: cannot listen on {address}: {}", error.root_cause())
        })?;
        let mut link = match url {
            Some(url) => url,
            None => Url::parse(&format!("http://{}", reachable(listener.local_addr()?)?))?,
        };
        ensure!(
            matches!(link.scheme(), "http" | "https"),
            "--student-url: it must look like https://lab.example.edu/"
        );
        // The page finds its files relative to its own address.
        link.set_path(&format!("{}/", link.path().trim_end_matches('/')));
        link.query_pairs_mut().append_pair("key", secret);
        let code = QrCode::new(link.as_str()).ok().context("the link is too long for a QR code")?;
        Ok(Self { link, code, listener, key })
    }

    /// Dark modules are ink, so this is to be shown dark on light.
    pub fn code_as_text(&self) -> String {
        self.code.render::<Dense1x2>().build()
    }

    pub(super) fn code_as_svg(&self) -> String {
        self.code.render::<svg::Color>().build()
    }
}

/// For a listener on every address, the one on this machine's first network.
fn reachable(address: SocketAddr) -> anyhow::Result<SocketAddr> {
    if !address.ip().is_unspecified() {
        return Ok(address);
    }
    let networks = if_addrs::get_if_addrs()?
        .into_iter()
        .filter(|network| network.is_oper_up() && !network.is_loopback() && network.ip().is_ipv4());
    let first = networks.min_by_key(|network| network.index).map(|network| network.ip());
    Ok((first.unwrap_or(IpAddr::V4(Ipv4Addr::LOCALHOST)), address.port()).into())
}
