//! Values that satisfy a JSON schema, as a backend's grammar would force them to.

use serde_json::{Value, json};

use super::chat::{count, items, text};

/// A valid value: the first choice everywhere, every property, and one item in a list of free length.
/// `pattern` and `format` are not followed.
pub fn fill(schema: &Value) -> Value {
    fill_with(schema, |_, _| None)
}

/// Like [`fill`], but asks `choose` first, with the name of the nearest property and the schema of each value.
pub fn fill_with(schema: &Value, choose: impl FnMut(&str, &Value) -> Option<Value>) -> Value {
    Filler { root: schema, choose }.value("", schema)
}

struct Filler<'a, F> {
    root: &'a Value,
    choose: F,
}

impl<F: FnMut(&str, &Value) -> Option<Value>> Filler<'_, F> {
    fn value(&mut self, key: &str, schema: &Value) -> Value {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.value(key, self.root.pointer(&reference[1..]).expect("a local $ref"));
        }
        let fixed = || schema.get("const").or(schema["enum"].get(0)).cloned();
        if let Some(value) = (self.choose)(key, schema).or_else(fixed) {
            return value;
        }
        if let Some(first) = ["anyOf", "oneOf", "allOf"].iter().find_map(|keyword| schema[keyword].get(0)) {
            return self.value(key, first);
        }
        let length = |wanted: usize, min: &str, max: &str| {
            wanted.max(count(&schema[min]).unwrap_or(0)).min(count(&schema[max]).unwrap_or(usize::MAX))
        };
        match text(schema["type"].get(0).unwrap_or(&schema["type"])) {
            "null" => Value::Null,
            "boolean" => json!(false),
            "integer" | "number" => number(schema),
            "string" => {
                "word".chars().cycle().take(length(4, "minLength", "maxLength")).collect::<String>().into()
            }
            "array" => {
                let prefix = items(&schema["prefixItems"]);
                (0..length(prefix.len().max(1), "minItems", "maxItems"))
                    .map(|index| self.value(key, prefix.get(index).unwrap_or(&schema["items"])))
                    .collect()
            }
            _ => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                properties.map(|(name, property)| (name.clone(), self.value(name, property))).collect()
            }
        }
    }
}

fn number(schema: &Value) -> Value {
    let bound = |name: &str, exclusive: &str, step: f64| {
        schema[name].as_f64().or(schema[exclusive].as_f64().map(|bound| bound + step))
    };
    let low = bound("minimum", "exclusiveMinimum", 1.0).unwrap_or(f64::MIN);
    let value = 1f64.max(low).min(bound("maximum", "exclusiveMaximum", -1.0).unwrap_or(f64::MAX));
    if value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}
