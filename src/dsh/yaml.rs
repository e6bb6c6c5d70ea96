//! YAML as DSH reads it. Whatever is not plainly a word is quoted, since an `off` read as `false` stops DSH.

use serde_json::Value;

/// These bound what aliases can expand to. A large patch file has a few thousand values.
const MAX_VALUES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

/// For looking at only: `!!js` tags are dropped, so never write a user's file from this value.
pub fn parse(text: &str) -> Result<Value, String> {
    // An error names its line and quotes none, since the lines around it may hold API keys.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        null_as_string: true,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
}

/// A list of rows as a whole document.
pub fn document(rows: &[Value]) -> String {
    rows.iter().map(item).collect()
}

/// `- value`, in lines that each end in a line break.
pub fn item(value: &Value) -> String {
    match value {
        Value::Object(map) if !map.is_empty() => format!("- {}", &indent(&block(value))[2..]),
        _ => format!("- {}\n", flow(value)),
    }
}

/// `key: value`, in lines that each end in a line break. An empty mapping is left open, to be added to.
pub fn entry(key: &str, value: &Value) -> String {
    let is_collection = |value: &Value| value.is_object() || value.is_array();
    match value {
        Value::Object(map) if map.is_empty() => format!("{}:\n", string(key)),
        Value::Object(map) if map.values().any(is_collection) => nested(key, value),
        Value::Array(items) if items.iter().any(is_collection) => nested(key, value),
        _ => flow_entry(key, value) + "\n",
    }
}

/// A value on one line.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow)).join(", ")),
        Value::Object(map) => {
            format!(
                "{{{}}}",
                Vec::from_iter(map.iter().map(|(key, value)| flow_entry(key, value))).join(", ")
            )
        }
        scalar => scalar.to_string(),
    }
}

pub fn flow_entry(key: &str, value: &Value) -> String {
    format!("{}: {}", string(key), flow(value))
}

fn nested(key: &str, value: &Value) -> String {
    format!("{}:\n{}", string(key), indent(&block(value)))
}

fn block(value: &Value) -> String {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| entry(key, value)).collect(),
        Value::Array(items) => document(items),
        scalar => flow(scalar) + "\n",
    }
}

fn indent(lines: &str) -> String {
    lines.lines().map(|line| format!("  {line}\n")).collect()
}

fn string(text: &str) -> String {
    const KEYWORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_word {
        return text.to_owned();
    }
    // A JSON string is a YAML string, except for these characters, which JSON leaves unescaped.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    Value::from(text).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn quotes_off_as_a_key_and_as_a_value() {
        let row = json!({"id": "x", "config": {"reasoning": "off", "models": [{"efforts": {"off": null}}]}});
        let expected =
            "- id: x\n  config:\n    reasoning: \"off\"\n    models:\n      - efforts: {\"off\": null}\n";
        assert_eq!(document(&[row]), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn any_text_stays_text(text in "(?s).{0,12}|[-:#'\"!&*|>%@`,\\[\\]{} \n0-9e.a-z]{0,6}") {
            let rows = json!([{"id": text, "config": {&text: [{"id": text}], "flat!": [text]}}]);
            prop_assert_eq!(parse(&document(rows.as_array().unwrap())), Ok(rows.clone()));
            prop_assert_eq!(parse(&flow(&rows)), Ok(rows));
        }
    }
}
