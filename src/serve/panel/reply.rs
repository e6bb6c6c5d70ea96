//! What the page is told of a failure, and the removal of secrets from free text.

use axum::http::StatusCode;
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::Value;

use super::Panel;
use crate::engine::guard::secrets;
use crate::launch::Risky;
use crate::store::hint_of;

/// Anything shorter is a stand-in such as `ollama`, and hiding it would garble ordinary text.
const SHORTEST_SECRET: usize = 8;

/// The page acted on a state that is no longer so.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Conflict(pub &'static str);

#[derive(Clone, Debug, Serialize)]
pub struct Problem {
    /// `conflict`, `risky` or `failed`.
    code: &'static str,
    pub message: String,
    hint: Option<String>,
}

pub fn status_of(error: &anyhow::Error) -> StatusCode {
    if error.is::<Conflict>() { StatusCode::CONFLICT } else { StatusCode::BAD_REQUEST }
}

impl Panel {
    pub(super) fn problem(&self, error: &anyhow::Error) -> Problem {
        let code = match error {
            _ if error.is::<Conflict>() => "conflict",
            _ if error.is::<Risky>() => "risky",
            _ => "failed",
        };
        Problem { code, message: self.masker()(&format!("{error:#}")), hint: hint_of(error) }
    }

    /// Hides this program's own keys, and whatever else looks like one.
    pub(super) fn masker(&self) -> impl Fn(&str) -> String + use<> {
        let (settings, options) = (self.proxy.settings(), &self.proxy.options);
        let config = &settings.config;
        let keys = [&config.api_key, &config.proxy.token, &options.token, &options.choice.api_key];
        let own: Vec<String> = (keys.into_iter().flatten().chain(config.headers.values()))
            .map(|secret| secret.expose_secret().to_owned())
            .filter(|secret| secret.len() >= SHORTEST_SECRET)
            .collect();
        move |text| {
            let text = own.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"));
            secrets::mask(&text).into_owned()
        }
    }

    pub(super) fn masked(&self, mut value: Value) -> Value {
        mask_strings(&mut value, &self.masker());
        value
    }
}

fn mask_strings(value: &mut Value, mask: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = mask(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(item, mask)),
        Value::Object(fields) => fields.values_mut().for_each(|field| mask_strings(field, mask)),
        _ => {}
    }
}
