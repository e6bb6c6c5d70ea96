//! One question to a model, and the parts of JSON Schema that llama.cpp's grammar enforces.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Prompt {
    pub system: String,
    /// Exchanges that come before `user`. A small model follows an example where it ignores a rule.
    pub examples: &'static [(&'static str, &'static str)],
    pub user: String,
    /// As `data:` addresses.
    pub images: Vec<String>,
    pub schema: Option<Value>,
    pub max_tokens: usize,
}

impl Prompt {
    /// The same question with a remark at its end, where it leaves the backend's cache of the rest intact.
    pub fn corrected(&self, remark: &str) -> Self {
        Self { user: format!("{}\n\n{remark}", self.user), ..self.clone() }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    /// Whether the limit on tokens ended it.
    pub is_cut: bool,
}

impl Reply {
    /// The text, with a mark if it is not whole.
    pub fn marked_text(&self) -> String {
        if self.is_cut { format!("{} [cut off]", self.text) } else { self.text.clone() }
    }

    /// The JSON object in the text. A server that ignores the schema may wrap it in a fence or a sentence.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        let start = self.text.find('{')?;
        serde_json::Deserializer::from_str(&self.text[start..]).into_iter().next()?.ok()
    }
}

/// An object with exactly these properties, in this order.
pub fn object<'a>(properties: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> =
        properties.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    let required: Vec<_> = properties.keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn list_of(items: Value, fewest: usize, most: usize) -> Value {
    json!({"type": "array", "items": items, "minItems": fewest, "maxItems": most})
}

pub fn text_up_to(chars: usize) -> Value {
    json!({"type": "string", "maxLength": chars})
}
