//! Requests to one server.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::secrets::Secrets;
use super::{Endpoint, Error, Result};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_BODY: usize = 64 << 20;

/// What a server needs besides its address.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub api_key: Option<SecretString>,
    pub headers: BTreeMap<String, SecretString>,
    /// The chat route of an OpenAI-compatible server, where it is not the usual one.
    pub path: Option<String>,
    /// How long Ollama keeps the model loaded.
    pub keep_alive: Option<String>,
}

impl Access {
    pub(super) fn chat_path(&self) -> &str {
        self.path.as_deref().unwrap_or("/v1/chat/completions")
    }

    pub(super) fn models_path(&self) -> String {
        format!("{}/models", self.chat_path().strip_suffix("/chat/completions").unwrap_or("/v1"))
    }

    fn header_map(&self) -> Result<HeaderMap> {
        let bearer = self
            .api_key
            .iter()
            .map(|key| (AUTHORIZATION.as_str(), format!("Bearer {}", key.expose_secret().trim())));
        let others = self.headers.iter().map(|(name, value)| (name.as_str(), value.expose_secret().into()));
        bearer
            .chain(others)
            .map(|(name, value)| match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                (Ok(name), Ok(mut value)) => {
                    value.set_sensitive(true);
                    Ok((name, value))
                }
                _ => {
                    Err(Error::BadRequest(format!("the `{name}` header holds a character that HTTP forbids")))
                }
            })
            .collect()
    }
}

#[derive(Debug)]
pub(super) struct Http {
    pub endpoint: Endpoint,
    pub access: Access,
    pub secrets: Secrets,
    client: Client,
}

impl Http {
    pub fn new(endpoint: Endpoint, access: Access, connect_timeout: Duration) -> Result<Self> {
        // A system proxy or a redirect would carry prompts to a host that the user did not name.
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(connect_timeout)
            // llama-server drops an idle connection after five seconds.
            .pool_idle_timeout(Duration::from_secs(4))
            .user_agent(concat!("dsh-bench/", env!("CARGO_PKG_VERSION")))
            .default_headers(access.header_map()?);
        if endpoint.url().scheme() == "http" {
            // Reading the system's certificates costs more than a whole listing.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build().map_err(|error| Error::BadRequest(root_cause(&error)))?;
        Ok(Self { endpoint, secrets: Secrets::of(&access), access, client })
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.json(self.client.get(format!("{}{path}", self.endpoint)).timeout(LOOKUP_TIMEOUT), "").await
    }

    pub async fn post(&self, path: &str, body: &Value, timeout: Duration) -> Result<Value> {
        let model = body["model"].as_str().unwrap_or_default();
        self.json(self.posting(path, body.to_string().into_bytes()).timeout(timeout), model).await
    }

    pub fn posting(&self, path: &str, body: Vec<u8>) -> RequestBuilder {
        self.client
            .post(format!("{}{path}", self.endpoint))
            .header(CONTENT_TYPE, "application/json")
            .body(body)
    }

    /// Sends a request and turns any status but success into an error.
    pub async fn send(&self, request: RequestBuilder, model: &str) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.transport(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status().as_u16();
        let body = self.body(response).await.unwrap_or_default();
        Err(Error::from_body(status, &self.secrets.hide_in(&String::from_utf8_lossy(&body)), model))
    }

    async fn json(&self, request: RequestBuilder, model: &str) -> Result<Value> {
        let body = self.body(self.send(request, model).await?).await?;
        let value: Value = serde_json::from_slice(&body)
            .map_err(|_| Error::NotABackend { endpoint: self.endpoint.to_string() })?;
        if value["error"].is_null() {
            Ok(value)
        } else {
            Err(Error::from_body(200, &self.secrets.hide_in(&value.to_string()), model))
        }
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.transport(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > LARGEST_BODY {
                return Err(Error::NotABackend { endpoint: self.endpoint.to_string() });
            }
        }
        Ok(body)
    }

    fn transport(&self, error: &reqwest::Error) -> Error {
        if error.is_connect() || error.is_timeout() {
            Error::Unreachable { endpoint: self.endpoint.to_string(), cause: root_cause(error) }
        } else {
            Error::BrokenStream(root_cause(error))
        }
    }
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
