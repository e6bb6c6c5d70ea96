//! Secrets that an earlier line announces: the body of a private key, and a value below its name.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::rules::{PASSWORD, TOKEN};
use super::value::{is_stand_in, looks_chosen};
use super::{MASK, mask};
use crate::util::indentation;

/// Masks text that arrives a line at a time.
#[derive(Debug, Default)]
pub struct LineMasker {
    open: Option<Open>,
}

/// What the lines so far have announced.
#[derive(Debug, Clone, Copy)]
enum Open {
    Key {
        has_body: bool,
    },
    /// YAML's `password: |`, which takes all lines that are indented further.
    Block {
        indent: usize,
    },
    /// `password:`, with nothing behind it.
    Name {
        indent: usize,
    },
    /// `name: DB_PASSWORD`, which a line with `value:` follows.
    Pair,
}

impl LineMasker {
    pub fn mask<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        mask(self.hide_announced(line))
    }

    /// Hides only a line that an earlier one announced. This is fast, and leaves the rest to a later [`mask`].
    pub fn hide_announced<'a>(&mut self, line: &'a str) -> &'a str {
        if self.is_announced(line) { MASK } else { line }
    }

    fn is_announced(&mut self, line: &str) -> bool {
        if self.open.is_some() && line.trim().is_empty() {
            return false;
        }
        let (is_secret, still_open) = match self.open {
            Some(Open::Key { .. }) if line.contains("-----END") => (false, None),
            Some(Open::Key { .. }) if is_line_of_key(line) => (true, Some(Open::Key { has_body: true })),
            Some(Open::Key { has_body }) => (has_body && may_end_key(line), None),
            Some(Open::Block { indent }) if indentation(line) > indent => (true, self.open),
            Some(Open::Name { indent }) => (is_lone_value(line.trim(), indentation(line) > indent), None),
            Some(Open::Pair) => (is_value_of_pair(line), None),
            Some(Open::Block { .. }) | None => (false, None),
        };
        self.open = still_open.or_else(|| announcement(line));
        is_secret
    }
}

/// The lines of `text` that an earlier one announces, without the space around them.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut masker, mut end) = (LineMasker::default(), 0);
    text.split_inclusive('\n').filter_map(move |line| {
        end += line.len();
        let start = end - line.trim_start().len();
        masker.is_announced(line.trim_end()).then(|| start..start + line.trim().len())
    })
}

fn announcement(line: &str) -> Option<Open> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let name = format!(r#"["']?(?:[A-Za-z0-9_.-]*|[一-龥]*)(?:{PASSWORD}|{TOKEN})["']?"#);
        let pair = format!(r#"(?:"?(?i-u:name|key)"?: *|<name>){name}(?:,|</name>)?"#);
        Regex::new(&format!(r"^[ \t-]*(?:{pair}|{name} *[:：=] *([|>][+-]?)?)[ \t\r]*$"))
            .expect("a fixed pattern")
    });
    if line.contains("-----BEGIN") && line.contains("PRIVATE KEY") && !line.contains("-----END") {
        return Some(Open::Key { has_body: false });
    }
    if !NAME.is_match(line) {
        return None;
    }
    // The dash of a list item counts as indentation.
    let indent = line.len() - line.trim_start_matches([' ', '\t', '-']).len();
    Some(if NAME.captures(line)?.get(1).is_some() {
        Open::Block { indent }
    } else if line.trim_end().ends_with([':', '：', '=']) {
        Open::Name { indent }
    } else {
        Open::Pair
    })
}

fn is_lone_value(text: &str, is_indented: bool) -> bool {
    let is_single = !text.contains(' ') || text.starts_with(['"', '\'']) && !text.contains(": ");
    is_single && !text.ends_with(':') && !is_stand_in(text) && (is_indented || looks_chosen(text))
        || is_indented && is_value_of_pair(text)
}

fn is_value_of_pair(line: &str) -> bool {
    let starts = ["value:", "\"value\":", "\"Value\":", "<value>"];
    let value = starts.iter().find_map(|start| line.trim_start().strip_prefix(start));
    value.is_some_and(|value| !is_stand_in(value.trim_matches([' ', '"', '\''])))
}

pub fn is_like_base64(run: &str) -> bool {
    [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit]
        .iter()
        .all(|class| run.chars().any(|c| class(&c)))
}

/// The stretches of a line that could be base64. A key's line may stand behind a log's header or in quotation marks.
fn base64_runs(line: &str) -> impl Iterator<Item = &str> {
    line.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
}

fn is_line_of_key(line: &str) -> bool {
    base64_runs(line).nth(1).is_none()
        || base64_runs(line).any(|run| run.len() >= 60 && is_like_base64(run))
        || ["Proc-Type:", "DEK-Info:"].iter().any(|header| line.contains(header))
}

/// The last line of a key may be too short to look random.
fn may_end_key(line: &str) -> bool {
    !line.trim().contains(' ')
        || base64_runs(line).any(|run| run.ends_with('=') || run.len() >= 16 && is_like_base64(run))
}
