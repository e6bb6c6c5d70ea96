//! The `[proxy]` table.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::backend::Endpoint;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProxyConfig {
    pub listen: SocketAddr,
    /// What clients must send as their API key.
    #[serde(skip_serializing)]
    pub token: Option<SecretString>,
    pub capture: bool,
    pub capture_megabytes: NonZeroU64,
    /// The longest silence towards a client that streams.
    pub heartbeat_seconds: NonZeroU64,
    /// Think unless the request says not to.
    pub thinking: bool,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_tokens: Option<NonZeroU32>,
    /// The three parameters override the request's own, instead of filling in for absent ones.
    pub force: bool,
    /// How often a call may fail before the same call is refused.
    pub repeat_limit: NonZeroUsize,
}

pub const DEFAULT_PORT: u16 = 8787;

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(),
            token: None,
            capture: false,
            capture_megabytes: const { NonZeroU64::new(128).unwrap() },
            heartbeat_seconds: const { NonZeroU64::new(5).unwrap() },
            thinking: false,
            temperature: None,
            top_p: None,
            max_tokens: None,
            force: false,
            repeat_limit: const { NonZeroUsize::new(2).unwrap() },
        }
    }
}

impl ProxyConfig {
    /// Where a client on this machine finds the proxy.
    pub fn endpoint(&self) -> Endpoint {
        let without_zone = SocketAddr::new(self.listen.ip(), self.listen.port());
        without_zone.to_string().parse().expect("a socket address is a valid endpoint")
    }

    /// The value of a parameter, from the setting and from the request.
    pub fn parameter<T>(&self, configured: Option<T>, requested: Option<T>) -> Option<T> {
        if self.force { configured.or(requested) } else { requested.or(configured) }
    }
}
