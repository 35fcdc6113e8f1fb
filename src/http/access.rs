//! Who may do what: two bearer tokens, or with neither, only programs on this machine.

use std::net::IpAddr;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use subtle::ConstantTimeEq;

use super::{Problem, Shared};

/// No `Debug`, so that a token cannot end up in a log.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Tokens {
    /// The bearer token for every route
    #[arg(long, env = "BOXOFFICE_ADMIN_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub admin_token: Option<String>,
    /// The bearer token for buying, holding, confirming and cancelling
    #[arg(long, env = "BOXOFFICE_SALES_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    pub sales_token: Option<String>,
}

/// An empty value is unset. Space around a token is dropped, as HTTP drops it from a header.
fn set(token: &Option<String>) -> Option<&str> {
    token.as_deref().map(str::trim).filter(|token| !token.is_empty())
}

impl Tokens {
    pub fn admin(&self) -> Option<&str> {
        set(&self.admin_token)
    }

    pub fn sales(&self) -> Option<&str> {
        set(&self.sales_token)
    }

    pub fn any_set(&self) -> bool {
        self.admin().or(self.sales()).is_some()
    }

    pub fn require_admin(&self, headers: &HeaderMap) -> Result<(), Problem> {
        match self.is_admin(headers)? {
            true => Ok(()),
            false => {
                Err(Problem::forbidden("this needs the admin token, and the sales token was sent"))
            }
        }
    }

    /// An error if the request has neither token.
    fn is_admin(&self, headers: &HeaderMap) -> Result<bool, Problem> {
        if !self.any_set() {
            return Ok(true);
        }
        let sent = headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.as_bytes().split_at_checked(7));
        let sent = sent
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "))
            .map(|(_, rest)| rest.trim_ascii());
        let matches = |token: Option<&str>| {
            token.zip(sent).is_some_and(|(token, sent)| token.as_bytes().ct_eq(sent).into())
        };
        match (matches(self.admin()), matches(self.sales())) {
            (false, false) => {
                let cause =
                    if sent.is_some() { "the token is wrong" } else { "send `Bearer <token>`" };
                Err(Problem::new(
                    StatusCode::UNAUTHORIZED,
                    "unauthorized",
                    format!("Authorization: {cause}"),
                ))
            }
            (is_admin, _) => Ok(is_admin),
        }
    }
}

/// Proof that the request has the admin token, or that no token is set.
pub struct Admin;

impl FromRequestParts<Shared> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        app.tokens.require_admin(&parts.headers).map(|()| Self)
    }
}

/// Proof that the request has either token, or that no token is set.
pub struct Seller {
    pub is_admin: bool,
}

impl FromRequestParts<Shared> for Seller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Shared) -> Result<Self, Problem> {
        app.tokens.is_admin(&parts.headers).map(|is_admin| Self { is_admin })
    }
}

/// Listening on loopback does not keep out a web page in this machine's browser. Its requests
/// give themselves away by their `Origin`, or after DNS rebinding by their `Host`.
pub fn require_local(headers: &HeaderMap) -> Result<(), Problem> {
    let host = headers.get(header::HOST).map(|host| host.as_bytes());
    if host.is_some_and(|host| !is_loopback(host)) {
        return Err(Problem::forbidden(
            "Host: with no token set, only localhost is served; set BOXOFFICE_ADMIN_TOKEN",
        ));
    }
    let origin = headers.get(header::ORIGIN).map(|origin| origin.as_bytes());
    match origin.is_none_or(|origin| host.is_some() && origin.strip_prefix(b"http://") == host) {
        true => Ok(()),
        false => Err(Problem::forbidden(
            "Origin: with no token set, requests from other sites are refused",
        )),
    }
}

fn is_loopback(host: &[u8]) -> bool {
    str::from_utf8(host).is_ok_and(|host| {
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let name = name.map_or(host, |(name, _)| name).trim_matches(['[', ']']);
        name.parse::<IpAddr>()
            .map_or_else(|_| name.eq_ignore_ascii_case("localhost"), |ip| ip.is_loopback())
    })
}
