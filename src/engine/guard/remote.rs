//! Whether the user's text may go to a server: only on this machine or a private network, unless it is named.

use std::net::IpAddr;

use anyhow::Result;
use url::Host;

use crate::backend::{Endpoint, ModelFacts};
use crate::store::config::guard::GuardConfig;
use crate::store::hinted;

/// Refuses a public address. A name is looked up, and nothing is sent to the server.
pub async fn check_endpoint(endpoint: &Endpoint, config: &GuardConfig) -> Result<()> {
    if endpoint.is_loopback() || config.allow_remote.contains(endpoint) {
        return Ok(());
    }
    let addresses: Vec<IpAddr> = match endpoint.url().host() {
        Some(Host::Ipv4(address)) => vec![address.into()],
        Some(Host::Ipv6(address)) => vec![address.into()],
        Some(Host::Domain(name)) => {
            tokio::net::lookup_host((name, 0)).await.into_iter().flatten().map(|socket| socket.ip()).collect()
        }
        None => Vec::new(),
    };
    if addresses.is_empty() {
        Err(refusal(
            &format!("{endpoint} has no known address, so it can't be shown to be private"),
            endpoint,
        ))
    } else if addresses.into_iter().all(is_private) {
        Ok(())
    } else {
        Err(refusal(&format!("{endpoint} is a public address"), endpoint))
    }
}

/// Refuses a model that its server forwards to a cloud.
pub fn check_model(endpoint: &Endpoint, model: &ModelFacts, config: &GuardConfig) -> Result<()> {
    if model.remote && !config.allow_remote.contains(endpoint) {
        return Err(refusal(&format!("`{}` is a cloud model", model.id), endpoint));
    }
    Ok(())
}

fn refusal(reason: &str, endpoint: &Endpoint) -> anyhow::Error {
    hinted(
        format!("{reason}; no text was sent"),
        format!("use a local model, or add \"{endpoint}\" to `guard.allow_remote` in config.toml"),
    )
}

fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            // 100.64.0.0/10, where Tailscale puts a user's own machines.
            let is_shared = matches!(address.octets(), [100, 64..128, ..]);
            address.is_loopback() || address.is_private() || address.is_link_local() || is_shared
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unique_local() || address.is_unicast_link_local()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are literal addresses, so the check uses no network.
    #[tokio::test]
    async fn a_public_address_passes_only_once_it_is_named() {
        let check = async |text: &str, config| check_endpoint(&text.parse().unwrap(), config).await;
        let strict = GuardConfig::default();
        for private in ["localhost:1", "192.168.1.9:11434", "100.64.0.7", "[fd00::1]:80", "[::ffff:10.0.0.1]"]
        {
            assert!(check(private, &strict).await.is_ok(), "{private}");
        }
        for public in ["203.0.113.5:8000", "[2001:db8::1]", "[::ffff:203.0.113.5]"] {
            assert!(check(public, &strict).await.is_err(), "{public}");
        }
        let named =
            GuardConfig { allow_remote: vec!["203.0.113.5:8000/v1".parse().unwrap()], ..strict.clone() };
        assert!(check("203.0.113.5:8000", &named).await.is_ok());
        assert!(check("203.0.113.5:8001", &named).await.is_err());
    }
}
