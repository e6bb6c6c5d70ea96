//! Keeps out web pages and other machines.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};

use super::wire::Failure;
use super::{Proxy, Settings};
use crate::backend::{Endpoint, default_endpoints};
use crate::store::hinted;

#[derive(Clone)]
pub struct Door {
    proxy: Arc<Proxy>,
    on_loopback: bool,
}

impl Door {
    pub fn new(proxy: Arc<Proxy>, address: SocketAddr) -> Result<Self> {
        proxy.check_address(address)?;
        Ok(Self { proxy, on_loopback: address.ip().is_loopback() })
    }

    fn check(&self, headers: &HeaderMap, settings: &Settings) -> Result<(), Failure> {
        let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let host = text(header::HOST).unwrap_or_default();
        let forbidden = |message| Err(Failure::new(StatusCode::FORBIDDEN, "forbidden", message));
        // A page can point its own name at 127.0.0.1. Beyond loopback, the token stops it instead.
        if self.on_loopback && !is_loopback_name(host) {
            return forbidden("the Host header must name this machine, as 127.0.0.1 or localhost");
        }
        if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return forbidden("requests from other web pages are refused");
        }
        let is_admitted = match self.proxy.token(settings) {
            // Digests are compared, so that the time taken tells nothing about the token.
            Some(token) => text(header::AUTHORIZATION)
                .and_then(credential)
                .is_some_and(|given| Sha256::digest(given) == Sha256::digest(token.expose_secret())),
            None => self.on_loopback,
        };
        is_admitted.then_some(()).ok_or_else(|| {
            Failure::new(StatusCode::UNAUTHORIZED, "invalid_api_key", "send the proxy's token as the API key")
        })
    }
}

impl Proxy {
    /// Refuses the backend's own address, and one that other machines can reach without a token.
    pub fn check_address(&self, address: SocketAddr) -> Result<()> {
        let is_here =
            |backend: &Endpoint| backend.is_loopback() && backend.url().port() == Some(address.port());
        let settings = self.settings();
        let named = self.options.choice.endpoint(&settings.config);
        if named.is_none() && default_endpoints().iter().any(is_here) {
            return Err(hinted(
                format!(
                    "model servers are looked for on port {}, so the proxy would find itself",
                    address.port()
                ),
                "listen on another port, or name the model server with `--endpoint`",
            ));
        }
        if named.is_some_and(is_here) {
            return Err(hinted(
                format!("the proxy and its backend can't both be on port {}", address.port()),
                "`--endpoint` names the model server, and `--listen` the proxy",
            ));
        }
        if address.ip().is_loopback() || self.token(&settings).is_some() {
            return Ok(());
        }
        Err(hinted(
            format!("other machines could use {address} without a token"),
            "listen on 127.0.0.1, or set a token with `--token`, DSH_BENCH_PROXY_TOKEN or `proxy.token`",
        ))
    }

    fn token<'a>(&'a self, settings: &'a Settings) -> Option<&'a SecretString> {
        let token = self.options.token.as_ref().or(settings.config.proxy.token.as_ref());
        token.filter(|token| !token.expose_secret().trim().is_empty())
    }
}

/// Hands on the settings that it has used, so that a request looks at their files only once.
pub async fn admit(State(door): State<Door>, mut request: Request, next: Next) -> Response {
    let settings = door.proxy.settings();
    match door.check(request.headers(), &settings) {
        Ok(()) => {
            request.extensions_mut().insert(settings);
            next.run(request).await
        }
        Err(failure) if failure.status == StatusCode::UNAUTHORIZED => {
            ([(header::WWW_AUTHENTICATE, "Basic realm=\"dsh-bench\"")], failure).into_response()
        }
        Err(failure) => failure.into_response(),
    }
}

fn is_loopback_name(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    })
}

/// A bearer token, or the password that a browser asks for.
fn credential(authorization: &str) -> Option<String> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.into());
    }
    let pair = String::from_utf8(base64::engine::general_purpose::STANDARD.decode(value).ok()?).ok()?;
    pair.split_once(':').map(|(_, password)| password.into())
}
