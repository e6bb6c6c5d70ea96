//! What a scenario demands of one value: an argument, a file, a tool's result or the answer.

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

/// Written as a plain value, or as a table with one operator.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub enum Matcher {
    /// How close "the same" must be depends on what is compared, so the caller decides.
    Same(Value),
    Contains(String),
    Matches(Regex),
    Json(Value),
    Absent,
    Not(Box<Matcher>),
    All(Vec<Matcher>),
    Any(Vec<Matcher>),
}

impl TryFrom<Value> for Matcher {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        Self::parse(value).map_err(|error| format!("{error:#}"))
    }
}

impl Matcher {
    fn parse(value: Value) -> Result<Self> {
        let Value::Object(table) = value else { return Ok(Self::Same(value)) };
        let mut entries = table.into_iter();
        let (Some((operator, operand)), None) = (entries.next(), entries.next()) else {
            bail!("a check has one operator; join several with `all`, or compare a table with `equals`");
        };
        let each = |items: Vec<Value>| items.into_iter().map(Self::parse).collect::<Result<_>>();
        Ok(match (operator.as_str(), operand) {
            ("equals", value) => Self::Same(value),
            ("contains", Value::String(text)) => Self::Contains(text),
            ("matches", Value::String(text)) => Self::Matches(Regex::new(&text).context("bad `matches`")?),
            ("json", value) => Self::Json(value),
            ("absent", Value::Bool(true)) => Self::Absent,
            ("not", value) => Self::Not(Box::new(Self::parse(value)?)),
            ("all", Value::Array(items)) => Self::All(each(items)?),
            ("any", Value::Array(items)) => Self::Any(each(items)?),
            (operator, operand) => bail!(
                "`{operator} = {operand}` is no check; use `contains` or `matches` with text, `all` or `any` \
                 with a list, `absent = true`, `not`, `equals` or `json`"
            ),
        })
    }

    /// `same` compares an expected text with the text found.
    pub fn holds(&self, found: Option<&Value>, same: &dyn Fn(&str, &str) -> bool) -> bool {
        match (self, found) {
            (Self::Not(inner), _) => !inner.holds(found, same),
            (Self::All(each), _) => each.iter().all(|inner| inner.holds(found, same)),
            (Self::Any(each), _) => each.iter().any(|inner| inner.holds(found, same)),
            (Self::Absent, _) => found.is_none(),
            (_, None) => false,
            (Self::Same(Value::String(wanted)), Some(Value::String(found))) => same(wanted, found),
            (Self::Same(wanted), Some(found)) => equal(wanted, found),
            (Self::Contains(part), Some(found)) => as_text(found).contains(part),
            (Self::Matches(regex), Some(found)) => regex.is_match(&as_text(found)),
            (Self::Json(wanted), Some(found)) => {
                serde_json::from_str(&as_text(found)).is_ok_and(|found| equal(wanted, &found))
            }
        }
    }

    /// For answers and results, where a plain value is a phrase that must occur.
    pub fn holds_in_prose(&self, text: &str) -> bool {
        match self {
            Self::Same(Value::Number(number)) => mentions(&number.to_string(), text),
            _ => self.holds(Some(&text.into()), &mentions),
        }
    }

    /// For files, where line endings and the last line break do not count.
    pub fn holds_in_file(&self, text: Option<&str>) -> bool {
        let text = text.map(|text| text.replace("\r\n", "\n").into());
        self.holds(text.as_ref(), &|wanted, found| {
            wanted.trim_end_matches('\n') == found.trim_end_matches('\n')
        })
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// JSON equality in which 3 is 3.0.
fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// Ignores case, and does not find 48 in 1480. Chinese has no spaces, so only ASCII forms a word's edge.
fn mentions(phrase: &str, text: &str) -> bool {
    let (phrase, text) = (phrase.to_lowercase(), text.to_lowercase());
    let joined = |a: Option<char>, b: Option<char>| {
        [a, b].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric()))
    };
    text.match_indices(&phrase).any(|(at, _)| {
        !joined(text[..at].chars().next_back(), phrase.chars().next())
            && !joined(phrase.chars().next_back(), text[at + phrase.len()..].chars().next())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn matcher(value: Value) -> Matcher {
        Matcher::parse(value).unwrap()
    }

    #[test]
    fn a_phrase_is_found_whole_and_in_any_case() {
        assert!(matcher(json!("b417")).holds_in_prose("在B417室。"));
        assert!(matcher(json!(48)).holds_in_prose("It is **48**."));
        assert!(!matcher(json!("48")).holds_in_prose("1480"));
        assert!(!matcher(json!({"not": "tokyo"})).holds_in_prose("Tokyo!"));
    }

    #[test]
    fn a_file_may_differ_only_in_line_endings() {
        assert!(matcher(json!("a\n\tb")).holds_in_file(Some("a\r\n\tb\r\n")));
        assert!(!matcher(json!("a\n\tb")).holds_in_file(Some("a\n    b")));
        assert!(!matcher(json!("")).holds_in_file(None));
        assert!(matcher(json!({"json": {"a": 1, "b": [2]}})).holds_in_file(Some("{\"b\":[2.0], \"a\":1}")));
    }

    #[test]
    fn a_mistyped_operator_is_named() {
        assert!(Matcher::try_from(json!({"match": "a"})).unwrap_err().contains("`match = "));
    }
}
