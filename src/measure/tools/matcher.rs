//! What a scenario demands of one value: an argument, a file, a tool's result or the answer.

use anyhow::{Context, Result, bail};
use regex::{Captures, Regex, regex};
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

    /// For an argument. `same` compares an expected text with the text found.
    pub fn holds_in_argument(&self, found: Option<&Value>, same: impl Fn(&str, &str) -> bool) -> bool {
        self.holds(found, &|wanted, found| match (wanted, found) {
            (Value::String(wanted), Value::String(found)) => same(wanted, found),
            _ => equal(wanted, found),
        })
    }

    fn holds(&self, found: Option<&Value>, same: &dyn Fn(&Value, &Value) -> bool) -> bool {
        match (self, found) {
            (Self::Not(inner), _) => !inner.holds(found, same),
            (Self::All(each), _) => each.iter().all(|inner| inner.holds(found, same)),
            (Self::Any(each), _) => each.iter().any(|inner| inner.holds(found, same)),
            (Self::Absent, _) => found.is_none(),
            (_, None) => false,
            (Self::Same(wanted), Some(found)) => same(wanted, found),
            (Self::Contains(part), Some(found)) => as_text(found).contains(part),
            (Self::Matches(regex), Some(found)) => regex.is_match(&as_text(found)),
            (Self::Json(wanted), Some(found)) => {
                serde_json::from_str(&as_text(found)).is_ok_and(|found| equal(wanted, &found))
            }
        }
    }

    /// For answers and results, where a plain value is a phrase that must occur.
    pub fn holds_in_prose(&self, text: &str) -> bool {
        let grouped = regex!("[0-9]{1,3}(?:,[0-9]{3})+");
        let ungrouped = grouped.replace_all(text, |number: &Captures| number[0].replace(',', ""));
        self.holds(Some(&text.into()), &|wanted, _| {
            [text, &ungrouped].into_iter().any(|text| mentions(&as_text(wanted), text))
        })
    }

    /// For files, where line endings and the last line break do not count.
    pub fn holds_in_file(&self, text: Option<&str>) -> bool {
        let text = text.map(|text| text.replace("\r\n", "\n").into());
        self.holds(text.as_ref(), &|wanted, found| {
            as_text(wanted).trim_end_matches('\n') == as_text(found).trim_end_matches('\n')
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

/// Ignores case, and finds 48 in v48 but not in 1480. Chinese has no spaces, so only ASCII forms a word's edge.
fn mentions(phrase: &str, text: &str) -> bool {
    let (phrase, text) = (phrase.to_lowercase(), text.to_lowercase());
    let is_number = phrase.bytes().all(|byte| byte.is_ascii_digit());
    let continues = if is_number { char::is_ascii_digit } else { char::is_ascii_alphanumeric };
    let joined = |a: Option<char>, b: Option<char>| [a, b].iter().all(|c| c.as_ref().is_some_and(continues));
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
        assert!(!matcher(json!("B417")).holds_in_prose("B4170 or AB417"));
        assert!(!matcher(json!({"not": "tokyo"})).holds_in_prose("Tokyo!"));
    }

    #[test]
    fn a_number_is_found_as_people_write_it() {
        for answer in ["2,750 clients", "x2750", "2750MB"] {
            assert!(matcher(json!({"any": [2750, 1]})).holds_in_prose(answer), "{answer}");
            assert!(!matcher(json!({"not": 2750})).holds_in_prose(answer), "{answer}");
        }
        assert!(matcher(json!(2750)).holds_in_file(Some("2750\n")));
        assert!(!matcher(json!(2750)).holds_in_argument(Some(&json!("2750")), |a, b| a == b));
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
