//! The model servers behind one type: discovery, model facts and one streamed chat call.

mod chat;
mod chunk;
mod decode;
mod discover;
mod endpoint;
mod error;
mod facts;
mod http;
mod inspect;
mod ollama;
mod openai;
mod secrets;
mod stream;
mod wire;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use chat::{
    CallDelta, ChatRequest, Event, Finish, FinishReason, Message, Patience, Reply, ServerTimes, TokenCounts,
    ToolCall,
};
pub use decode::Decoder;
pub use discover::{default_endpoints, discover};
pub use endpoint::Endpoint;
pub use error::{Error, Result};
pub use facts::{ModelFacts, same_model_name};
pub use http::Access;
pub use ollama::is_cloud_name;
pub use stream::ChatStream;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Ollama,
    Llamacpp,
    Vllm,
    Lmstudio,
    Openai,
}

impl Kind {
    /// Whether a strict request that is too long is sure to be refused. The other servers may cut it in silence.
    pub fn refuses_overflow(self) -> bool {
        matches!(self, Self::Ollama | Self::Llamacpp | Self::Vllm)
    }

    /// The name in JSON and in provider names.
    pub fn id(self) -> &'static str {
        match self {
            Self::Ollama => "ollama",
            Self::Llamacpp => "llamacpp",
            Self::Vllm => "vllm",
            Self::Lmstudio => "lmstudio",
            Self::Openai => "openai",
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Ollama => "Ollama",
            Self::Llamacpp => "llama-server",
            Self::Vllm => "vLLM",
            Self::Lmstudio => "LM Studio",
            Self::Openai => "OpenAI-compatible server",
        })
    }
}

/// A server that has been recognised by its replies. Clones share one connection pool.
#[derive(Clone, Debug)]
pub struct Backend {
    http: Arc<http::Http>,
    kind: Kind,
    version: Option<String>,
}

impl Backend {
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.http.endpoint
    }

    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether requests carry an API key.
    pub fn has_key(&self) -> bool {
        self.http.access.api_key.is_some()
    }

    /// Every chat model on offer. Generates nothing and loads nothing.
    pub async fn models(&self) -> Result<Vec<ModelFacts>> {
        self.list(None).await
    }

    async fn list(&self, only: Option<&str>) -> Result<Vec<ModelFacts>> {
        match self.kind {
            Kind::Ollama => ollama::models(&self.http, only).await,
            kind => openai::models(&self.http, kind).await,
        }
    }

    /// The facts of one model, as they are now.
    pub async fn model(&self, id: &str) -> Result<ModelFacts> {
        // Ollama forwards even a question about such a name, listed or not.
        if self.kind == Kind::Ollama && is_cloud_name(id) {
            return Ok(ModelFacts { id: id.trim().into(), remote: true, ..Default::default() });
        }
        let mut models = self.list(Some(id)).await?;
        match models.iter().position(|m| m.id == id).or_else(|| models.iter().position(|m| m.is_named(id))) {
            Some(index) => Ok(models.swap_remove(index)),
            None => Err(Error::UnknownModel {
                model: id.into(),
                available: models.into_iter().map(|model| model.id).collect(),
            }),
        }
    }

    /// Starts a chat call. Dropping the stream cancels it on the server.
    pub async fn stream(&self, request: &ChatRequest) -> Result<ChatStream> {
        let native = self.kind == Kind::Ollama && !request.plain;
        let (path, body) = if native {
            ("/api/chat", wire::ollama(request, &self.http.access)?)
        } else {
            (self.http.access.chat_path(), wire::openai(request, self.kind))
        };
        let decoder = Decoder::new(native).hiding(self.http.secrets.clone());
        let mut post = self.http.posting(path, body);
        if self.kind == Kind::Llamacpp {
            // It hangs up after a stream without saying so, which would break the next request on that connection.
            post = post.header(reqwest::header::CONNECTION, "close");
        }
        ChatStream::start(&self.http, post, decoder, request).await
    }

    /// A whole reply with something in it.
    pub async fn chat(&self, request: &ChatRequest) -> Result<Reply> {
        self.stream(request).await?.collect().await?.checked(request)
    }
}
