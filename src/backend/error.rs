//! What can go wrong with a backend, and the next step for each.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Error>;

const LONGEST_MESSAGE: usize = 400;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("nothing answers at {endpoint} ({cause})")]
    Unreachable { endpoint: String, cause: String },
    #[error("{endpoint} answers, but not as a model server")]
    NotABackend { endpoint: String },
    #[error("the server is still loading its model")]
    Loading,
    #[error("the server has no model named `{model}`")]
    UnknownModel { model: String, available: Vec<String> },
    #[error("the prompt{} does not fit the context window{}", tokens(.prompt), tokens(.window))]
    Overflow { prompt: Option<u32>, window: Option<u32> },
    #[error("the server refused the API key, or wants one")]
    RefusedKey,
    #[error("the server does not offer tools with this model: {0}")]
    ToolsRefused(String),
    #[error("the reply broke off: {0}")]
    BrokenStream(String),
    #[error("the server stalled: nothing came for {seconds} s")]
    Stalled { seconds: u64 },
    #[error("the model's reply was empty")]
    EmptyReply,
    #[error("the model spent its whole output on thinking and gave no answer")]
    ThinkingOnly,
    #[error("the server answered {status}: {message}")]
    Server { status: u16, message: String },
    #[error("the request can't be sent: {0}")]
    BadRequest(String),
    #[error("the budget ran out")]
    OutOfBudget,
}

fn tokens(count: &Option<u32>) -> String {
    count.map(|count| format!(" of {count} tokens")).unwrap_or_default()
}

impl Error {
    pub fn hint(&self) -> String {
        match self {
            Self::Unreachable { .. } => {
                "start the server (`ollama serve`, `dsh-bench launch`), or check the address in `--endpoint`"
            }
            Self::NotABackend { .. } => {
                "check the port and path in `--endpoint`; Ollama's is usually http://127.0.0.1:11434"
            }
            Self::Loading => "wait until it has loaded, then try again",
            Self::UnknownModel { model, available } => return suggest(model, available),
            Self::Overflow { .. } => "send less, or give the model a larger window (`--context`, `-c`)",
            Self::RefusedKey => "give the key with `--api-key`, DSH_BENCH_API_KEY or `api_key` in config.toml",
            Self::ToolsRefused(_) => {
                "use a model with a tool template; llama-server needs `--jinja`, vLLM `--enable-auto-tool-choice`"
            }
            Self::BrokenStream(_) | Self::Stalled { .. } => {
                "look in the server's log (it may be out of memory), restart it and try again"
            }
            Self::EmptyReply => "check the model's chat template, or try another model",
            Self::ThinkingOnly => {
                "turn thinking off on the server (llama-server: `--reasoning off`), or use an instruct model"
            }
            Self::Server { .. } => "the server's log has the details",
            Self::BadRequest(_) => "correct the request and send it again",
            Self::OutOfBudget => "allow more with `--budget`",
        }
        .into()
    }

    /// Whether the same request may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Loading | Self::BrokenStream(_) | Self::Stalled { .. } => true,
            Self::Server { status, .. } => *status == 429 || *status >= 500,
            _ => false,
        }
    }

    /// Sorts a server's error body. The text decides, since backends disagree on the status.
    pub(super) fn from_body(status: u16, body: &str, model: &str) -> Self {
        static OVERFLOW: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"exceed_context_size|context_length_exceeded|exceeds? .{0,30}context|maximum context length|longer than the context|input length .{0,30}exceeds|context size has been exceeded|context the overflows|greater than max_model_len|(prompt|input) is too long",
            )
        });
        static WINDOW: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?:n_ctx\\*"?:\s*|context size \(|context length (?:is |of only |of |\()|context window (?:is |of |\()|max_model_len=)(\d+)"#,
            )
        });
        // vLLM's "at least P" is only the limit plus one, so it is not matched.
        static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?:n_prompt_tokens\\*"?:\s*|request \(|input length \(|keep the first |resulted in )(\d+)"#,
            )
        });
        let number = |regex: &Regex| regex.captures(body)?[1].parse().ok();
        let message = message_in(body);
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        if status == 401 || (status == 403 && says(&["key", "token", "auth"])) {
            Self::RefusedKey
        } else if OVERFLOW.is_match(body) {
            Self::Overflow { prompt: number(&PROMPT), window: number(&WINDOW) }
        } else if status == 503 && says(&["loading"]) {
            Self::Loading
        } else if says(&["does not support tools", "tools param requires", "tool choice requires"]) {
            Self::ToolsRefused(message)
        } else if !model.is_empty() && says(&["model"]) && says(&["not found", "does not exist"]) {
            Self::UnknownModel { model: model.into(), available: Vec::new() }
        } else if status == 200 {
            Self::BrokenStream(message)
        } else {
            Self::Server { status, message }
        }
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i-u){}", source.replace(".{", "[ -~]{"))).expect("the pattern is valid")
}

/// The innermost message, on one line: an error's text may itself be JSON.
fn message_in(body: &str) -> String {
    fn unwrap(value: &Value) -> Option<String> {
        match value {
            Value::String(text) => {
                serde_json::from_str(text).ok().as_ref().and_then(unwrap).or_else(|| Some(text.clone()))
            }
            _ => ["error", "message", "detail"].iter().find_map(|key| unwrap(value.get(key)?)),
        }
    }
    let text = serde_json::from_str(body).ok().as_ref().and_then(unwrap).unwrap_or_else(|| body.into());
    text.trim().chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_MESSAGE).collect()
}

fn suggest(model: &str, available: &[String]) -> String {
    let likeness = |name: &String| strsim::jaro_winkler(model, name);
    match available.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(name) if likeness(name) > 0.8 => format!("did you mean `{name}`? `dsh-bench` lists the models"),
        Some(_) if available.len() <= 5 => format!("it has: {}", available.join(", ")),
        _ => "`dsh-bench` lists the models, and `dsh-bench --help` the commands".into(),
    }
}
