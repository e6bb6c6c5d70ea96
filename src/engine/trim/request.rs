//! A chat request as it is on the wire. It is read in one pass, and what is not edited stays the client's own JSON.

use std::borrow::Cow;
use std::fmt;

use regex::Regex;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Error;
use super::json::{self, MAX_VALUES};
use crate::dsh::prompt::{self, Injected};

/// The largest request that is read, from a file or from a client.
pub const MAX_REQUEST_BYTES: usize = 32 << 20;

type Fields<'a> = Vec<(String, &'a RawValue)>;

#[derive(Debug)]
pub struct Request<'a> {
    pub messages: Vec<Message<'a>>,
    /// The `tools` array.
    pub tools: Option<Cow<'a, RawValue>>,
    /// Every other member, in the client's order.
    pub fields: Fields<'a>,
}

#[derive(Debug, Default)]
pub struct Message<'a> {
    pub role: String,
    text: Option<Cow<'a, str>>,
    /// The content as sent, if it was an array.
    parts: Option<Vec<Value>>,
    pub calls: Vec<Call>,
    /// Every member but `role` and `content`.
    pub fields: Fields<'a>,
}

#[derive(Debug, Deserialize)]
pub struct Call {
    #[serde(default)]
    pub id: String,
    pub function: Function,
}

#[derive(Debug, Deserialize)]
pub struct Function {
    pub name: String,
    #[serde(default, deserialize_with = "json_text")]
    pub arguments: String,
}

/// Arguments are JSON text, though some clients replay them as an object. The server parses them, too.
fn json_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => json::mended(&text).into_owned(),
        other => other.to_string(),
    })
}

fn field<'a, T: Deserialize<'a>>(fields: &Fields<'a>, key: &str) -> Result<Option<T>, Error> {
    fields.iter().find(|(name, _)| name == key).map_or(Ok(None), |(_, raw)| member(key, raw))
}

/// The value of the member `key`, or `None` if that is null.
pub fn member<'a, T: Deserialize<'a>>(key: &str, raw: &'a RawValue) -> Result<Option<T>, Error> {
    serde_json::from_str(raw.get()).map_err(|cause| Error::Request(format!("`{key}`: {cause}")))
}

impl<'a> Request<'a> {
    /// A `body` from outside has to be `json::mended` first, as `Trimmer::read` does.
    pub fn parse(body: &'a str) -> Result<Self, Error> {
        if body.len() > MAX_REQUEST_BYTES {
            return Err(Error::Request(format!("it is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)));
        }
        if json::has_too_many_values(body) {
            return Err(Error::Request(format!("it is over the limit of {MAX_VALUES} JSON values")));
        }
        serde_json::from_str(body).map_err(|cause| Error::Request(cause.to_string()))
    }

    /// A member that is absent or null is `None`.
    pub fn field<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, Error> {
        field(&self.fields, key)
    }

    pub fn system_text(&self) -> &str {
        self.messages.first().filter(|message| message.is_system()).map_or("", Message::text)
    }

    pub fn is_from_dsh(&self) -> bool {
        prompt::is_dsh_system_text(self.system_text())
            || self.messages.iter().any(|message| message.injected() == Some(Injected::RuntimeContext))
    }

    pub fn is_compaction(&self) -> bool {
        self.messages.last().and_then(Message::injected) == Some(Injected::CompactionOrder)
    }

    /// On one line, even if the parts that were not edited came from an indented file.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(self).expect("all keys are strings");
        if !json.contains(['\n', '\r']) {
            return json;
        }
        let string_or_space = Regex::new(r#"("(?:[^"\\]|\\.)*")|\s+"#).expect("the pattern is valid");
        string_or_space.replace_all(&json, "$1").into_owned()
    }
}

impl<'a> Message<'a> {
    pub fn new(role: &str, text: String) -> Self {
        Self { role: role.into(), text: Some(text.into()), ..Self::default() }
    }

    pub fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }

    pub fn take_text(&mut self) -> String {
        self.text.take().unwrap_or_default().into_owned()
    }

    pub fn set_text(&mut self, text: String) {
        let others: Vec<Value> = self.attachments().cloned().collect();
        self.parts = (!others.is_empty())
            .then(|| [json!({"type": "text", "text": text})].into_iter().chain(others).collect());
        self.text = Some(text.into());
    }

    /// The parts of the content that are not text.
    pub fn attachments(&self) -> impl Iterator<Item = &Value> {
        self.parts.iter().flatten().filter(|part| !part["text"].is_string())
    }

    pub fn field<T: Deserialize<'a>>(&self, key: &str) -> Result<Option<T>, Error> {
        field(&self.fields, key)
    }

    pub fn is_system(&self) -> bool {
        self.role == "system" || self.role == "developer"
    }

    pub fn injected(&self) -> Option<Injected> {
        (self.role == "user").then(|| Injected::of(self.text())).flatten()
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are strings")
    }
}

impl Serialize for Request<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in &self.fields {
            map.serialize_entry(key, value)?;
        }
        // Tools come before messages, as in a rendered prompt, so that one more turn only appends.
        if let Some(tools) = &self.tools {
            map.serialize_entry("tools", tools)?;
        }
        map.serialize_entry("messages", &self.messages)?;
        map.end()
    }
}

impl Serialize for Message<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("role", &self.role)?;
        match &self.parts {
            Some(parts) => map.serialize_entry("content", parts)?,
            None => map.serialize_entry("content", &self.text)?,
        }
        for (key, value) in &self.fields {
            map.serialize_entry(key, value)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Request<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Request<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a JSON object with `messages`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut messages, mut tools, mut fields) = (None, None, Vec::new());
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        "messages" => messages = Some(map.next_value()?),
                        "tools" => tools = map.next_value::<Option<&RawValue>>()?.map(Cow::Borrowed),
                        _ => fields.push((key, map.next_value()?)),
                    }
                }
                Ok(Request { messages: messages.ok_or(de::Error::missing_field("messages"))?, tools, fields })
            }
        }
        deserializer.deserialize_map(Members)
    }
}

impl<'de> Deserialize<'de> for Message<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Message<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a message object with a `role`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut message = Message::default();
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        "role" => message.role = map.next_value()?,
                        "content" => Content(message.text, message.parts) = map.next_value()?,
                        _ => message.fields.push((key, map.next_value()?)),
                    }
                }
                if message.role.is_empty() {
                    return Err(de::Error::missing_field("role"));
                }
                let calls = message.field("tool_calls").map_err(|_| {
                    de::Error::custom("`tool_calls` must be a list of calls, each with a `function.name`")
                })?;
                message.calls = calls.unwrap_or_default();
                Ok(message)
            }
        }
        deserializer.deserialize_map(Members)
    }
}

struct Content<'a>(Option<Cow<'a, str>>, Option<Vec<Value>>);

impl<'de> Deserialize<'de> for Content<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = Content<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("`content` as a string, a list of parts or null")
            }

            fn visit_unit<E>(self) -> Result<Self::Value, E> {
                Ok(Content(None, None))
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Content(Some(text.into()), None))
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Content(Some(text.to_owned().into()), None))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<Self::Value, A::Error> {
                let parts = Vec::<Value>::deserialize(de::value::SeqAccessDeserializer::new(seq))?;
                let texts: Vec<&str> = parts.iter().filter_map(|part| part["text"].as_str()).collect();
                Ok(Content(Some(texts.join("\n\n").into()), Some(parts)))
            }
        }
        deserializer.deserialize_any(Forms)
    }
}
