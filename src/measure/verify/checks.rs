//! Checks on single requests. They compare the two sides and share no logic with the trimmer.

use serde::Serialize;
use serde_json::Value;

use super::samples::{Sample, tool_name};
use crate::dsh::prompt::{self, ESCALATION_PARAMETERS};
use crate::engine::relay::CUT_NOTE;
use crate::store::config::trim::Block;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub ok: bool,
    /// What failed, or else what was seen.
    pub details: Vec<String>,
}

impl Check {
    pub fn new(
        name: impl Into<String>,
        failures: Vec<String>,
        seen: impl IntoIterator<Item = String>,
    ) -> Self {
        let ok = failures.is_empty();
        Self { name: name.into(), ok, details: if ok { seen.into_iter().collect() } else { failures } }
    }
}

/// `prompts` are names with texts.
pub fn string(wanted: &str, must: bool, prompts: &[(&str, String)]) -> Check {
    let (name, fault) = if must { ("must", "missing from") } else { ("must-not", "found in") };
    // Inside a tool's schema the text is JSON.
    let escaped = Value::from(wanted).to_string();
    let is_in = |text: &str| text.contains(wanted) || text.contains(&escaped[1..escaped.len() - 1]);
    let failing = prompts.iter().filter(|(_, text)| is_in(text) != must);
    Check::new(format!("{name} {wanted:?}"), failing.map(|(file, _)| format!("{fault} {file}")).collect(), [])
}

pub fn trimmed(samples: &[&Sample]) -> Check {
    let untrimmed = samples.iter().filter(|sample| {
        prompt::has_section(sample.after.system_text(), prompt::IDENTITY)
            && sample.after.tool(prompt::RUN_CODE).is_none()
            && sample.after.plain_text().len() >= sample.before.plain_text().len()
    });
    Check::new(
        "trimmed",
        untrimmed.map(|sample| format!("{} is DSH's, and no smaller", sample.name)).collect(),
        [],
    )
}

pub fn schemas(samples: &[Sample]) -> Check {
    let mut failures = Vec::new();
    for sample in samples {
        for tool in &sample.after.tools {
            let name = tool_name(tool);
            let fault = sample
                .before
                .tool(name)
                .map_or(Some("it was not offered".into()), |was| difference(was, tool));
            failures.extend(fault.map(|fault| format!("{}: `{name}`: {fault}", sample.name)));
        }
    }
    let count: usize = samples.iter().map(|sample| sample.after.tools.len()).sum();
    Check::new("schemas intact", failures, [format!("{count} compared")])
}

/// The first difference, apart from descriptions and withheld escalation parameters.
fn difference(before: &Value, after: &Value) -> Option<String> {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let added = after.keys().find(|key| !before.contains_key(*key));
            added.map(|key| format!("{key} was added")).or_else(|| {
                before.iter().find_map(|(key, was)| match after.get(key) {
                    // A property of that name is an object, so it is still compared.
                    _ if key == "description" && was.is_string() => None,
                    Some(now) => difference(was, now).map(|inner| format!("{key} > {inner}")),
                    None if ESCALATION_PARAMETERS.contains(&key.as_str()) => None,
                    None => Some(format!("{key} is missing")),
                })
            })
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            before.iter().zip(after).find_map(|(was, now)| difference(was, now))
        }
        _ => (before != after).then(|| format!("{before} became {after}")),
    }
}

/// Every message is there, whole or with a note about its cut, unless the user has asked to drop it.
pub fn conversation(samples: &[&Sample], dropped: &[Block]) -> Check {
    let (mut failures, mut shortened) = (Vec::new(), 0);
    for sample in samples {
        let mut sent = sample.after.conversation().peekable();
        for (index, was) in sample.before.conversation().enumerate() {
            let is_named =
                was.role == "user" && dropped.iter().any(|block| was.content.starts_with(&block.from));
            match sent.peek() {
                Some(now) if now.content == was.content && now.calls.len() == was.calls.len() => {}
                Some(now) if now.role == "tool" && now.content.contains(CUT_NOTE) => shortened += 1,
                Some(now) if is_named && now.role == "user" && was.content.ends_with(&now.content) => {}
                _ if is_named => continue,
                _ => {
                    failures.push(format!(
                        "{}: message {} ({}) was changed",
                        sample.name,
                        index + 1,
                        was.role
                    ));
                    break;
                }
            }
            sent.next();
        }
    }
    let seen = (shortened > 0).then(|| format!("{shortened} tool results shortened, each with a note"));
    Check::new("conversation intact", failures, seen)
}
