//! The backend layer against each flavour of server, and the ways in which those mislead a client.

mod calls;
mod command;
mod errors;
mod listing;
mod recognition;

use dsh_bench::backend::{Access, Backend, ChatRequest, Error, Message, ModelFacts, Reply};

use crate::sim::{Builder, MODEL, Sim};

pub async fn connect(sim: &Sim) -> Backend {
    connect_to(&sim.url(), None).await.unwrap()
}

pub async fn connect_to(url: &str, key: Option<&str>) -> Result<Backend, Error> {
    Backend::connect(&url.parse().unwrap(), &Access { api_key: key.map(Into::into), ..Access::default() })
        .await
}

pub fn ask(text: &str) -> ChatRequest {
    ChatRequest::new(MODEL, vec![Message::user(text)], 100)
}

/// One call to a server that is started for it.
async fn chat(server: Builder, request: &ChatRequest) -> Result<Reply, Error> {
    let sim = server.start();
    connect(&sim).await.chat(request).await
}

async fn facts(server: Builder) -> ModelFacts {
    let sim = server.start();
    connect(&sim).await.model(MODEL).await.unwrap()
}
