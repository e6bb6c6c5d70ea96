//! In the Java and JavaScript categories each argument is source text, which is read here into a value.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::json_type;

/// Anything nested deeper stays text.
const DEEPEST: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Java,
    JavaScript,
}

/// What stands between a collection's brackets.
#[derive(Clone, Copy)]
enum Contents {
    Items,
    Adds,
    Puts,
    Members,
}

static COLLECTIONS: LazyLock<[(Language, Regex, Contents); 7]> = LazyLock::new(|| {
    use Language::{Java, JavaScript};
    [
        (Java, r"new\s+[\w.]+(?:\[\])+\s*\{(.*)\}", Contents::Items),
        (Java, r"new\s+ArrayList<.*?>\(Arrays\.asList\((.*)\)\)", Contents::Items),
        (Java, r"new\s+ArrayList<.*?>\(\)[\s{]*(.*?)[\s}]*", Contents::Adds),
        (Java, r"new\s+HashMap<.*?>\s*\(\)[\s{]*(.*?)[\s}]*", Contents::Puts),
        (JavaScript, r"\[(.*)\]", Contents::Items),
        (JavaScript, r"new\s+Array\((.*)\)", Contents::Items),
        (JavaScript, r"\{(.*)\}", Contents::Members),
    ]
    .map(|(language, form, contents)| (language, Regex::new(&format!("(?s)^{form};?$")).unwrap(), contents))
});

impl Language {
    /// `None` for Python, whose arguments are plain JSON.
    pub fn of(category: &str) -> Option<Self> {
        match category.rsplit('_').next()? {
            "java" => Some(Self::Java),
            "javascript" => Some(Self::JavaScript),
            _ => None,
        }
    }

    /// Text that is no literal of the type stays text, since it may be a variable's name.
    pub fn read(self, text: &str, kind: &str) -> Value {
        let integer = |digits: &str| digits.parse::<i64>().ok().map(Value::from);
        let value = match (self, kind) {
            (_, "byte" | "short" | "integer") => integer(text),
            (_, "long") => text.strip_suffix(['l', 'L']).and_then(integer),
            (_, "Bigint") => text.strip_suffix('n').and_then(integer),
            (Self::Java, "float") => text.strip_suffix(['f', 'F']).and_then(number),
            (_, "float" | "double") => number(text),
            (_, "boolean" | "Boolean") => text.parse().ok().map(Value::Bool),
            (Self::JavaScript, "String") => unquoted(text).map(Value::from),
            _ if matches!(json_type(kind), "array" | "object") => self.collection(text.trim(), DEEPEST),
            _ => None,
        };
        value.unwrap_or_else(|| text.into())
    }

    fn element(self, text: &str, depth: usize) -> Value {
        (unquoted(text).map(Value::from))
            .or_else(|| text.parse().ok().map(Value::Bool))
            .or_else(|| number(text.strip_suffix(['l', 'L', 'f', 'F', 'n']).unwrap_or(text)))
            .or_else(|| self.collection(text, depth.checked_sub(1)?))
            .unwrap_or_else(|| text.into())
    }

    fn collection(self, text: &str, depth: usize) -> Option<Value> {
        let forms = COLLECTIONS.iter().filter(|(language, ..)| *language == self);
        let (inside, contents) = forms
            .into_iter()
            .find_map(|(_, form, contents)| Some((form.captures(text)?.get(1)?, contents)))?;
        let element = |text: &str| self.element(text, depth);
        let entry = |text: &str, separator| {
            let key = *split(text, separator).first()?;
            let value = text.split_once(key)?.1.split_once(separator)?.1;
            Some((unquoted(key).unwrap_or(key.into()), element(value.trim())))
        };
        let parts = |separator| split(inside.as_str(), separator).into_iter();
        match contents {
            Contents::Items => Some(parts(',').map(element).collect()),
            Contents::Adds => parts(';').map(|call| argument_of("add", call).map(element)).collect(),
            Contents::Puts => parts(';').map(|call| entry(argument_of("put", call)?, ',')).collect(),
            Contents::Members => parts(',').map(|member| entry(member, ':')).collect(),
        }
    }
}

fn number(text: &str) -> Option<Value> {
    text.parse().ok().map(Value::Number)
}

fn unquoted(text: &str) -> Option<String> {
    let inside = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))?;
    Some(serde_json::from_str(text).unwrap_or_else(|_| inside.into()))
}

fn argument_of<'a>(method: &str, call: &'a str) -> Option<&'a str> {
    Some(call.strip_prefix(method)?.trim_start().strip_prefix('(')?.strip_suffix(')')?.trim())
}

/// At each separator outside quotes and brackets. Empty parts are dropped.
fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut depth, mut quote, mut escaped) = (0, None, false);
    let separates = |c: char| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => return depth == 0 && c == separator,
        }
        false
    };
    text.split(separates).map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Language::{Java, JavaScript};

    #[test]
    fn literals_are_read_by_their_declared_type() {
        for (language, kind, text, value) in [
            (Java, "integer", "-7", json!(-7)),
            (Java, "long", "7L", json!(7)),
            (Java, "long", "7", json!("7")),
            (Java, "float", "0.5f", json!(0.5)),
            (Java, "boolean", "True", json!("True")),
            (Java, "String", "42", json!("42")),
            (Java, "Array", r#"new String[] {"-v", "a, \"b"}"#, json!(["-v", "a, \"b"])),
            (Java, "Array", "[1]", json!("[1]")),
            (Java, "ArrayList", "new ArrayList<>(Arrays.asList(1L, row))", json!([1, "row"])),
            (Java, "ArrayList", "new ArrayList<Float>() {{ add(1.5f); add(f(2)); }}", json!([1.5, "f(2)"])),
            (Java, "HashMap", "new HashMap<String, Object>()", json!({})),
            (
                Java,
                "HashMap",
                r#"new HashMap<>() {{ put("a,b", "c;d"); put("n", 2); }}"#,
                json!({"a,b": "c;d", "n": 2}),
            ),
            (JavaScript, "String", "'仓库'", json!("仓库")),
            (JavaScript, "Bigint", "9n", json!(9)),
            (JavaScript, "array", "new Array([1, 2], [true],)", json!([[1, 2], [true]])),
            (JavaScript, "array", "myItems", json!("myItems")),
            (
                JavaScript,
                "dict",
                "{url: 'a://b',\n'x:y': {z: [0]}}",
                json!({"url": "a://b", "x:y": {"z": [0]}}),
            ),
        ] {
            assert_eq!(language.read(text, kind), value, "{text}");
        }
    }

    #[test]
    fn deep_nesting_ends_as_text() {
        let text = "[".repeat(3000) + &"]".repeat(3000);
        assert!(JavaScript.read(&text, "array").to_string().starts_with(&("[".repeat(17) + "\"")));
    }
}
