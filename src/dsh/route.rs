//! The provider entry that points DSH at a model.

use serde::Serialize;
use serde_json::{Value, json};

use super::patch::{DEFAULT_MODEL_ROW, PROVIDERS_ROW};
use super::yaml;
use crate::backend::{Backend, Endpoint, Kind, ModelFacts};

const PROXY_PROVIDER: &str = "local-proxy";
/// Overstated on purpose: DSH shrinks its output cap by its own estimate of the untrimmed request, while the
/// proxy enforces the real window.
pub const PROXY_WINDOW: u32 = 131_072;
/// At or below this window DSH's output cap falls to one token before it ever compacts.
pub const TOO_SMALL_FOR_DSH: u32 = 20_480;
const MAX_TOKENS: u32 = 4096;
/// DSH gives up after five silent minutes, which a slow prefill can exceed.
const IDLE_TIMEOUT_MS: u32 = 1_800_000;
/// DSH reads the key from this variable, so that the file holds none.
const KEY_VARIABLE: &str = "LOCAL_MODEL_API_KEY";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Route {
    pub provider: String,
    pub model: String,
    /// The provider's entry under `providers`.
    pub body: Value,
    /// What the user must know or do for the route to work.
    pub warnings: Vec<String>,
}

pub fn default_provider(kind: Kind) -> String {
    format!("local-{}", kind.id())
}

impl Route {
    /// Straight to the backend, whose window in force is `window`.
    pub fn direct(backend: &Backend, model: &ModelFacts, window: u32) -> Self {
        let mut route = Self::keyless(backend.kind(), backend.endpoint(), model, window);
        if backend.has_key() {
            route.read_key_from_environment("the server's API key");
        }
        route
    }

    /// Straight to a server that asks for no API key. It need not be running.
    pub fn keyless(kind: Kind, endpoint: &Endpoint, model: &ModelFacts, window: u32) -> Self {
        let mut route = Self::plain(default_provider(kind), endpoint, model, window);
        let body = &mut route.body;
        let off = match kind {
            Kind::Ollama => Some(json!("none")),
            Kind::Llamacpp | Kind::Vllm => {
                body["compat"]["thinkingFormat"] = json!("chat-template");
                body["compat"]["chatTemplateKwargs"] =
                    json!({"enable_thinking": {"$var": "thinking.enabled"}});
                Some(Value::Null)
            }
            Kind::Lmstudio | Kind::Openai => None,
        };
        match off {
            Some(off) => {
                body["reasoning"] = json!("off");
                // DSH sends the switch only if the map has a second level.
                body["models"][0]["reasoningEfforts"] = json!({"off": off, "high": "high"});
            }
            None if model.thinking == Some(true) => {
                route
                    .warnings
                    .push("No request turns thinking off on this server: do it in its settings.".into());
            }
            None => {}
        }
        route.warnings.extend(too_small(kind, model, window));
        route
    }

    /// Through `dsh-bench serve`, which trims, enforces the window and controls thinking.
    pub fn proxied(proxy: &Endpoint, model: &ModelFacts) -> Self {
        Self::plain(PROXY_PROVIDER.into(), proxy, model, PROXY_WINDOW)
    }

    fn plain(provider: String, endpoint: &Endpoint, model: &ModelFacts, window: u32) -> Self {
        let input = if model.vision == Some(true) { json!(["text", "image"]) } else { json!(["text"]) };
        let body = json!({
            "api": "openai-completions",
            "baseURL": format!("{endpoint}/v1"),
            "headers": {"Authorization": "Bearer local"},
            "streamIdleTimeoutMs": IDLE_TIMEOUT_MS,
            "compat": {"maxTokensField": "max_tokens", "supportsDeveloperRole": false, "supportsStore": false},
            "models": [{
                "id": model.id,
                "contextWindow": window,
                "maxTokens": MAX_TOKENS.min(window / 2),
                "input": input,
            }],
        });
        Self { provider, model: model.id.clone(), body, warnings: Vec::new() }
    }

    pub fn read_key_from_environment(&mut self, secret: &str) {
        let body = self.body.as_object_mut().expect("the body is an object");
        body.shift_remove("headers");
        body.insert("apiKeyEnv".into(), KEY_VARIABLE.into());
        self.warnings.push(format!("Set {KEY_VARIABLE} to {secret} before you start DSH."));
    }

    /// The row that makes this DSH's default model.
    pub fn default_row(&self) -> Value {
        json!({"id": DEFAULT_MODEL_ROW, "config": {"provider": self.provider, "model": self.model}})
    }

    /// Rows for a `cordis.patch.yml`, with a comment on how to merge them.
    pub fn to_yaml(&self, with_default: bool) -> String {
        let mut rows =
            vec![json!({"id": PROVIDERS_ROW, "config": {"providers": {&self.provider: self.body}}})];
        rows.extend(with_default.then(|| self.default_row()));
        let merging = [
            "For ~/.dsh/profiles/web/cordis.patch.yml, in place of its `[]`.",
            "If that file has an llm-pi-ai row, merge this provider into its `providers` instead:",
            "a second row would hide your other routes. `dsh-bench route --apply FILE` does either.",
        ];
        let comments = merging.into_iter().chain(self.warnings.iter().map(String::as_str));
        let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
        comments.map(|line| format!("# {}\n", line.replace(is_break, " "))).collect::<String>()
            + &yaml::document(&rows)
    }
}

/// Why DSH can't work directly in `window`, and the fix.
fn too_small(kind: Kind, model: &ModelFacts, window: u32) -> Vec<String> {
    if window > TOO_SMALL_FOR_DSH {
        return Vec::new();
    }
    let raise = match kind {
        _ if model.native_context.is_some_and(|native| native <= TOO_SMALL_FOR_DSH) => {
            "use a model with 32768 or more"
        }
        Kind::Ollama => "restart Ollama with OLLAMA_CONTEXT_LENGTH=32768",
        Kind::Llamacpp => "restart llama-server with `-c 32768 -np 1`",
        Kind::Vllm => "restart vLLM with `--max-model-len 32768`",
        Kind::Lmstudio | Kind::Openai => "load the model with a context length of 32768",
    };
    vec![
        format!(
            "DSH can't work directly in a window of {window}: at {TOO_SMALL_FOR_DSH} or less it asks for one token."
        ),
        format!("Go through the proxy (`dsh-bench route --proxy`, then `dsh-bench serve`), or {raise}."),
    ]
}
