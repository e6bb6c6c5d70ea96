//! Tool calls that a model wrote as text, because the backend's parser did not know their shape.

use serde_json::{Map, Value};

/// A call found in a reply's text.
#[derive(Debug, PartialEq)]
pub struct LeakedCall {
    pub name: String,
    pub arguments: Value,
    /// The tool was offered and the arguments match its schema.
    pub valid: bool,
}

/// How a wrapped call opens and closes. Servers often swallow the closing tag as a stop token.
const WRAPPERS: [(&str, &str); 7] = [
    ("<tool_call>", "</tool_call>"),
    ("[TOOL_REQUEST]", "[END_TOOL_REQUEST]"),
    ("[TOOL_CALLS]", "[/TOOL_CALLS]"),
    ("<|python_tag|>", "<|eom_id|>"),
    ("```json", "```"),
    ("```tool_call", "```"),
    ("```\n", "```"),
];
const FUNCTION_TAG: &str = "<function=";

/// The calls in a reply that is nothing but calls. Prose that quotes one gives `None`.
///
/// `tools` are the offered ones, in OpenAI's form.
pub fn leaked_calls(reply: &str, tools: &[Value]) -> Option<Vec<LeakedCall>> {
    let mut calls = Vec::new();
    let mut rest = reply.trim();
    while !rest.is_empty() {
        let wrapper = WRAPPERS.iter().find(|(opens, _)| rest.starts_with(opens));
        let (opens, closes) = wrapper.copied().unwrap_or_default();
        let inside = rest[opens.len()..].trim_start();
        let (found, after) =
            if inside.starts_with(FUNCTION_TAG) { tagged(inside, tools)? } else { json(inside)? };
        calls.extend(found);
        let after = after.trim_start();
        rest = after.strip_prefix(closes).unwrap_or(after).trim_start();
    }
    let checked = |(name, arguments): (String, Value)| {
        let valid = schema_of(&name, tools).is_some_and(|schema| {
            schema.is_null()
                || jsonschema::validator_for(schema).is_ok_and(|check| check.is_valid(&arguments))
        });
        LeakedCall { name, arguments, valid }
    };
    (!calls.is_empty()).then(|| calls.into_iter().map(checked).collect())
}

/// Whether a reply that starts like this may still turn out to be a call, and so has to be held back.
pub fn may_become_call(start: &str) -> bool {
    let start = start.trim_start();
    let mut openings = WRAPPERS.iter().map(|(opens, _)| *opens).chain([FUNCTION_TAG, "{"]);
    openings.any(|opens| start.starts_with(opens) || opens.starts_with(start))
        || start
            .strip_prefix('[')
            .is_some_and(|list| list.trim_start().chars().next().is_none_or(|c| c == '{'))
}

pub(super) fn schema_of<'a>(name: &str, tools: &'a [Value]) -> Option<&'a Value> {
    tools
        .iter()
        .map(|tool| &tool["function"])
        .find(|tool| tool["name"] == name)
        .map(|tool| &tool["parameters"])
}

type Found<'a> = Option<(Vec<(String, Value)>, &'a str)>;

/// One JSON call or a list of them, or Mistral's `NAME[ARGS]{…}`.
fn json(text: &str) -> Found<'_> {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    let named = text.split_once("[ARGS]").filter(|(name, _)| is_name(name));
    let text = named.map_or(text, |(_, arguments)| arguments);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    let calls = match (values.next()?.ok()?, named) {
        (arguments, Some((name, _))) => vec![(name.to_owned(), arguments)],
        (Value::Array(list), None) if !list.is_empty() => {
            list.iter().map(json_call).collect::<Option<_>>()?
        }
        (value, None) => vec![json_call(&value)?],
    };
    Some((calls, &text[values.byte_offset()..]))
}

fn json_call(value: &Value) -> Option<(String, Value)> {
    let call = value.get("function").filter(|inner| inner.is_object()).unwrap_or(value).as_object()?;
    // An object with other members, such as a tool's definition, is data that the user asked for.
    if !call.keys().all(|key| ["name", "arguments", "parameters", "id", "type"].contains(&key.as_str())) {
        return None;
    }
    let arguments = match call.get("arguments").or(call.get("parameters"))? {
        Value::String(text) => serde_json::from_str(text).ok()?,
        other => other.clone(),
    };
    arguments.is_object().then_some((call.get("name")?.as_str()?.to_owned(), arguments))
}

/// `<function=NAME><parameter=KEY>VALUE</parameter>…</function>`, or a JSON object between the outer tags.
fn tagged<'a>(text: &'a str, tools: &[Value]) -> Found<'a> {
    let (name, rest) = text.strip_prefix(FUNCTION_TAG)?.split_once('>')?;
    let (mut body, after) = rest.split_once("</function>")?;
    if let Ok(arguments @ Value::Object(_)) = serde_json::from_str(body) {
        return Some((vec![(name.to_owned(), arguments)], after));
    }
    let mut arguments = Map::new();
    while !body.trim().is_empty() {
        let (key, rest) = body.trim_start().strip_prefix("<parameter=")?.split_once('>')?;
        let (value, rest) = rest.split_once("</parameter>")?;
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        // This form has no quotes, so only the schema tells the text "1" from the number.
        let is_text =
            schema_of(name, tools).is_some_and(|schema| schema["properties"][key]["type"] == "string");
        let typed = serde_json::from_str(value).ok().filter(|_| !is_text);
        arguments.insert(key.to_owned(), typed.unwrap_or_else(|| value.into()));
        body = rest;
    }
    Some((vec![(name.to_owned(), arguments.into())], after))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const CALL: &str = r#"{"name": "read", "arguments": {"path": "12", "limit": 3}}"#;

    fn tools() -> Vec<Value> {
        let properties = json!({"path": {"type": "string"}, "limit": {"type": "number"}});
        let parameters = json!({"type": "object", "properties": properties, "required": ["path"]});
        vec![json!({"type": "function", "function": {"name": "read", "parameters": parameters}})]
    }

    #[test]
    fn every_known_shape_is_found_and_held_back_from_its_first_character() {
        for text in [
            format!(" {CALL}\n"),
            format!("```json\n{CALL}\n```"),
            format!("```\n{CALL}\n```"),
            format!("<tool_call>\n{CALL}\n</tool_call>"),
            format!("<tool_call>{CALL}"),
            format!("[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]"),
            format!("[TOOL_CALLS] [{CALL}]"),
            r#"[TOOL_CALLS]read[ARGS]{"path": "12", "limit": 3}"#.into(),
            CALL.replace("arguments", "parameters"),
            "<tool_call>\n<function=read>\n<parameter=path>\n12\n</parameter>\n<parameter=limit>3</parameter>\n\
             </function>\n</tool_call>"
                .into(),
        ] {
            let expected = LeakedCall { name: "read".into(), arguments: json!({"path": "12", "limit": 3}), valid: true };
            assert_eq!(leaked_calls(&text, &tools()), Some(vec![expected]), "{text}");
            assert!((0..=text.len()).all(|end| may_become_call(&text[..end])), "{text}");
        }
    }

    #[test]
    fn prose_data_and_half_calls_stay_text() {
        for text in [
            format!("You could send {CALL}"),
            format!("{CALL} would read it."),
            format!("```json\n{CALL}\n```\nThat is the format."),
            CALL[..CALL.len() - 2].into(),
            r#"{"name": "read", "description": "Reads", "parameters": {"path": "x"}}"#.into(),
            "[]".into(),
            String::new(),
        ] {
            assert_eq!(leaked_calls(&text, &tools()), None, "{text}");
        }
    }

    #[test]
    fn an_unknown_tool_or_a_wrong_argument_is_not_valid() {
        let text = format!("{}\n{}", CALL.replace("read", "erase"), CALL.replace("\"12\"", "12"));
        let valid: Vec<bool> = leaked_calls(&text, &tools()).unwrap().iter().map(|call| call.valid).collect();
        assert_eq!(valid, [false, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_survives_as_an_argument(path in "(\\PC|```|</tool_call>|\\[ARGS\\]|\n){0,12}", shape in 0..WRAPPERS.len()) {
            let (opens, closes) = WRAPPERS[shape];
            let text = format!("{opens}{}{closes}", json!({"name": "read", "arguments": {"path": path}}));
            prop_assert_eq!(&leaked_calls(&text, &tools()).unwrap()[0].arguments["path"], &path);
            prop_assert_eq!(leaked_calls(&format!("Try {text}"), &tools()), None);
        }

        #[test]
        fn scraps_of_calls_never_panic(text in "(<function=|read|>|<parameter=|</parameter>|</function>|[{}\\[\\]\"读]|```\n|\\[ARGS\\]){0,14}") {
            leaked_calls(&text, &tools());
        }
    }
}
