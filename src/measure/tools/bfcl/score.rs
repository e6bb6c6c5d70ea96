//! The leaderboard's rules for comparing calls with accepted answers.

use std::mem::discriminant;

use serde_json::Value;

use super::super::result::{Call, Failure, Verdict};
use super::{Accepted, Expected, Language, Question, json_type};

impl Question {
    pub(in super::super) fn judge(&self, calls: &[Call]) -> Verdict {
        let wanted = match (&self.expected, calls.first()) {
            (Expected::NoCall, None) | (Expected::AnyCall, Some(_)) => return Ok(()),
            (Expected::NoCall, Some(call)) => return Failure::NeedlessCall.because(call),
            (_, None) => return Failure::NoCall.because("expected a call"),
            (Expected::Calls(wanted), Some(_)) => wanted,
        };
        let (language, tools) = match &self.source {
            Some((language, tools)) => (Some(*language), tools),
            None => (None, &self.harness.tools),
        };
        let mut candidates = Vec::new();
        for call in calls {
            let Some(tool) = tools.iter().find(|tool| tool.name == call.name) else {
                return Failure::UnknownTool.because(call);
            };
            let named = wanted.iter().enumerate().filter(|(_, (name, _))| *name == call.name);
            let (fitting, misfits): (Vec<_>, Vec<_>) = named
                .map(|(index, (_, accepted))| (index, check(call, &tool.parameters, accepted, language)))
                .partition(|(_, verdict)| verdict.is_ok());
            if fitting.is_empty() {
                return misfits
                    .into_iter()
                    .next()
                    .map_or_else(|| Failure::WrongTool.because(call), |misfit| misfit.1);
            }
            candidates.push(fitting.into_iter().map(|(index, _)| index).collect());
        }
        let mut taken_by = vec![None; wanted.len()];
        for (index, call) in calls.iter().enumerate() {
            if !assign(index, &candidates, &mut taken_by, &mut vec![false; wanted.len()]) {
                return Failure::NeedlessCall.because(call);
            }
        }
        if calls.len() < wanted.len() {
            return Failure::NotParallel.because(format!("{} of {} calls", calls.len(), wanted.len()));
        }
        Ok(())
    }
}

/// One augmenting path of a bipartite matching. Taking the first answer that fits would depend on the calls' order.
fn assign(
    call: usize,
    candidates: &[Vec<usize>],
    taken_by: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    candidates[call].iter().any(|&answer| {
        let free = !std::mem::replace(&mut tried[answer], true)
            && taken_by[answer].is_none_or(|other| assign(other, candidates, taken_by, tried));
        if free {
            taken_by[answer] = Some(call);
        }
        free
    })
}

fn check(call: &Call, schema: &Value, accepted: &Accepted, language: Option<Language>) -> Verdict {
    let Some(given) = call.arguments.as_object() else {
        return Failure::InvalidArguments.because(call);
    };
    for (name, value) in given {
        let Some(declared) = schema["properties"].get(name) else {
            return Failure::InvalidArguments.because(format!("{} has no parameter `{name}`", call.name));
        };
        let options = accepted.get(name).map_or(&[][..], Vec::as_slice);
        match (language, value) {
            (None, _) => check_value(name, value, declared, options)?,
            (Some(_), Value::String(text)) if !text.is_empty() && options.contains(value) => {}
            (Some(language), Value::String(text)) => {
                let value = language.read(text, declared["type"].as_str().unwrap_or_default());
                check_value(name, &value, declared, options)?;
            }
            (Some(_), _) => return Failure::InvalidArguments.because(format!("{name} is {value}, not text")),
        }
    }
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let may_be_left_out = |name: &str| accepted.get(name).is_some_and(|options| is_optional(options));
    let mut needed = required.chain(accepted.keys().map(String::as_str));
    match needed.find(|name| !given.contains_key(*name) && !may_be_left_out(name)) {
        Some(name) => Failure::WrongArguments.because(format!("`{name}` is missing")),
        None => Ok(()),
    }
}

fn check_value(name: &str, value: &Value, schema: &Value, options: &[Value]) -> Verdict {
    if has_type(value, schema) {
        return match options.iter().any(|option| agrees(value, option)) {
            true => Ok(()),
            false => Failure::WrongArguments
                .because(format!("{name} is {value}, not one of {}", Value::from(options))),
        };
    }
    // An answer may itself be of another type. If it is a variable's name, it must be given as written.
    let is_of_its_kind = |option: &Value| same_kind(value, option) && agrees(value, option);
    let is_collection = value.is_object() || value.is_array();
    match *value != "" && options.contains(value) || is_collection && options.iter().any(is_of_its_kind) {
        true => Ok(()),
        false => Failure::InvalidArguments.because(format!("{name} is {value}, which is not of its type")),
    }
}

/// Tells `[1.0]` from `[1]`, which `agrees` doesn't.
fn same_kind(value: &Value, option: &Value) -> bool {
    match (value, option) {
        (Value::Array(a), Value::Array(b)) => a.iter().zip(b).all(|(a, b)| same_kind(a, b)),
        _ => discriminant(value) == discriminant(option) && (option.is_f64() || !value.is_f64()),
    }
}

fn is_optional(options: &[Value]) -> bool {
    options.is_empty() || options.iter().any(|option| option == "")
}

fn has_type(value: &Value, schema: &Value) -> bool {
    match schema["type"].as_str().map(json_type) {
        Some("string") => value.is_string(),
        Some("integer") => value.is_i64() || value.is_u64(),
        Some("number") => value.is_number(),
        Some("boolean") => value.is_boolean(),
        Some("object") => value.is_object(),
        Some("array") => {
            value.as_array().is_some_and(|items| items.iter().all(|item| has_type(item, &schema["items"])))
        }
        _ => true,
    }
}

/// In an accepted table, each key has a list of accepted values again. A table inside it may be written plainly.
fn agrees(value: &Value, option: &Value) -> bool {
    match (value, option) {
        (Value::String(a), Value::String(b)) => plain(a) == plain(b),
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| agrees(a, b))
        }
        (Value::Array(a), Value::String(b)) => a.is_empty() && b.is_empty(),
        (Value::Object(given), Value::Object(accepted)) => {
            given.keys().all(|key| accepted.contains_key(key))
                && accepted.iter().all(|(key, options)| {
                    let options = options.as_array().map_or(std::slice::from_ref(options), Vec::as_slice);
                    given.get(key).map_or(is_optional(options), |value| {
                        options.iter().any(|option| option == value || agrees(value, option))
                    })
                })
        }
        _ => value == option,
    }
}

fn plain(text: &str) -> String {
    text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "").replace('\'', "\"").to_lowercase()
}
