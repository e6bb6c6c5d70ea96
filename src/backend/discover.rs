//! Recognising a server by its replies.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::http::Http;
use super::{Access, Backend, Endpoint, Error, Kind, Result};

const USUAL_PORTS: [u16; 5] = [8090, 11434, 8000, 1234, 8080];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Windows takes two seconds to report a closed loopback port; an open one connects at once.
const LOOPBACK_KNOCK: Duration = Duration::from_millis(100);
/// Whatever else listens on a usual port must not hold up the listing.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(2);

/// Where to look when the user named no endpoint: `OLLAMA_HOST`, then the usual loopback ports.
pub fn default_endpoints() -> Vec<Endpoint> {
    let named = std::env::var("OLLAMA_HOST").ok().and_then(|value| Endpoint::from_ollama_host(&value));
    let usual = USUAL_PORTS.map(Endpoint::loopback).into_iter().filter(|e| Some(e) != named.as_ref());
    named.clone().into_iter().chain(usual).collect()
}

/// Asks all `endpoints` side by side. A server that is loading or wants a key is returned with its error.
pub async fn discover(endpoints: &[Endpoint], access: &Access) -> Vec<(Endpoint, Result<Backend>)> {
    let look = async |endpoint: Endpoint| {
        if endpoint.is_loopback() {
            let address = endpoint.url().socket_addrs(|| None).ok()?;
            tokio::time::timeout(LOOPBACK_KNOCK, tokio::net::TcpStream::connect(&*address))
                .await
                .ok()?
                .ok()?;
        }
        match tokio::time::timeout(DISCOVERY_TIMEOUT, connect_warily(&endpoint, access)).await.ok()? {
            found @ (Ok(_) | Err(Error::Loading | Error::RefusedKey)) => Some((endpoint, found)),
            Err(_) => None,
        }
    };
    join_all(endpoints.iter().cloned().map(look)).await.into_iter().flatten().collect()
}

/// Anything may listen on a usual port, so keys go only to a model server, or to one that asks for them.
async fn connect_warily(endpoint: &Endpoint, access: &Access) -> Result<Backend> {
    if access.api_key.is_some() || !access.headers.is_empty() {
        let anonymous = Access { path: access.path.clone(), ..Access::default() };
        match Backend::connect(endpoint, &anonymous).await {
            Ok(_) | Err(Error::RefusedKey) => {}
            Err(error) => return Err(error),
        }
    }
    Backend::connect(endpoint, access).await
}

impl Backend {
    pub async fn connect(endpoint: &Endpoint, access: &Access) -> Result<Self> {
        let http = Http::new(endpoint.clone(), access.clone(), CONNECT_TIMEOUT)?;
        let (kind, version) = recognise(&http).await?;
        Ok(Self { http: Arc::new(http), kind, version })
    }
}

async fn recognise(http: &Http) -> Result<(Kind, Option<String>)> {
    let text = |reply: Result<Value>, key: &str| Some(reply.ok()?[key].as_str()?.to_owned());
    let models_path = http.access.models_path();
    let (version, listing) = tokio::join!(http.get("/api/version"), http.get(&models_path));
    let owner = listing.as_ref().ok().and_then(|listing| listing["data"][0]["owned_by"].as_str());
    match owner {
        Some("llamacpp") => return Ok((Kind::Llamacpp, text(http.get("/props").await, "build_info"))),
        Some("vllm") => return Ok((Kind::Vllm, text(http.get("/version").await, "version"))),
        _ => {}
    }
    if let Some(version) = text(version, "version")
        && http.get("/api/tags").await.is_ok_and(|tags| tags.get("models").is_some())
    {
        return Ok((Kind::Ollama, Some(version)));
    }
    match &listing {
        Ok(listing) if listing["data"].is_array() => {}
        Err(error @ (Error::Unreachable { .. } | Error::Loading | Error::RefusedKey)) => {
            return Err(error.clone());
        }
        Err(error @ Error::Server { status: 500.., .. }) => return Err(error.clone()),
        _ => return Err(Error::NotABackend { endpoint: http.endpoint.to_string() }),
    }
    let (new, old, props) =
        tokio::join!(http.get("/api/v1/models"), http.get("/api/v0/models"), http.get("/props"));
    let has = |reply: &Result<Value>, pointer| reply.as_ref().is_ok_and(|v| v.pointer(pointer).is_some());
    Ok(if has(&new, "/models/0/loaded_instances") || has(&old, "/data/0/compatibility_type") {
        (Kind::Lmstudio, None)
    } else if has(&props, "/default_generation_settings") {
        (Kind::Llamacpp, text(props, "build_info"))
    } else {
        (Kind::Openai, None)
    })
}
