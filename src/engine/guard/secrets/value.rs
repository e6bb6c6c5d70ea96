//! Where the value after a secret's name ends, and whether it reads like a secret.

use std::ops::Range;

use regex::regex;

use super::MASK;
use crate::engine::patterns::tells_of_trouble;

/// What messages and code have where a value could be.
const NOT_SECRET: &str = "yes no true false null none nil undefined empty required missing invalid incorrect expired \
    authentication permission string str &str optional filtered redacted hidden masked protected \
    错误 不正确 不能为空 为空 必填 无 无效 过期 已过期 未设置";
/// After a colon, these begin a sentence about the secret.
const SENTENCE_STARTS: &str = "a an the your this must should cannot can't is was not does field please too";
/// Pairs of quotation marks, also as HTML, addresses and JSON escape them.
const QUOTES: &[(&str, &str)] = &[
    ("\"\"\"", "\"\"\""),
    ("'''", "'''"),
    ("\"", "\""),
    ("'", "'"),
    ("`", "`"),
    ("“", "”"),
    ("‘", "’"),
    ("「", "」"),
    ("【", "】"),
    ("&quot;", "&quot;"),
    ("%22", "%22"),
    ("u0022", "u0022"),
];
/// What code and dumps put before a string.
const WRAPPERS: &[&str] = &["", "b", "u", "r", "f", "L", "N", "@", "[", "(", "Some(", "!!str "];
/// The start of a value's line is looked for this far back, so that a huge line costs no more than a short one.
const LOOK_BACK_BYTES: usize = 200;
/// More characters of Chinese than this after a name are a message.
const CHINESE_WORD_CHARS: usize = 4;

pub struct Value<'a> {
    pub range: Range<usize>,
    pub text: &'a str,
    pub is_quoted: bool,
    /// The text before the value on its line, and all that follows it.
    pub before: &'a str,
    after: &'a str,
}

impl<'a> Value<'a> {
    /// The value that begins at `start`. One whose quotation mark is never closed runs to the end of the line.
    pub fn at(text: &'a str, start: usize) -> Option<Self> {
        let (near, rest) =
            (&text[text.ceil_char_boundary(start.saturating_sub(LOOK_BACK_BYTES))..start], &text[start..]);
        let before = near.rsplit('\n').next().unwrap_or(near);
        if ends_a_string(before, rest) {
            return None;
        }
        let quoted = quoted(rest);
        let span = quoted.clone().unwrap_or_else(|| 0..bare_length(rest));
        (!span.is_empty()).then(|| Self {
            range: start + span.start..start + span.end,
            text: &rest[span.clone()],
            is_quoted: quoted.is_some(),
            before,
            after: &rest[span.end..],
        })
    }

    /// Whether its line has only its name before it.
    pub fn is_setting(&self) -> bool {
        regex!(r"^[ \t]*(?:(?:-|export|set|SET) )?[A-Za-z0-9_.-]+ *[=:] *$").is_match(self.before)
    }

    /// In a line that holds one setting and nothing else, an unquoted value may have spaces.
    pub fn with_further_words(self) -> Range<usize> {
        if self.is_quoted || !self.after.starts_with(' ') || !self.is_setting() {
            return self.range;
        }
        let words = self.after.split(['\r', '\n', '#']).next().unwrap_or_default().trim_end();
        let is_message = words.contains(['=', ':', '(', ';']) || words.split(' ').any(tells_of_trouble);
        self.range.start..self.range.end + if is_message { 0 } else { words.len() }
    }

    /// Whether it is code, as in `password = read(user)`, or prose, as in `password: must be longer`.
    pub fn is_code_or_prose(&self) -> bool {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || "_.:".contains(c))
        };
        let is_call = self.text.split_once(['(', '[', '<']).is_some_and(|(name, _)| is_name(name))
            && !self.text.ends_with(|c: char| c.is_ascii_digit());
        let is_member = ["self.", "this.", "process.env."].iter().any(|owner| self.text.starts_with(owner));
        let is_sentence = self.after.starts_with(' ') && is_among(SENTENCE_STARTS, self.text);
        let is_sentence =
            is_sentence || self.text.chars().take_while(|c| !c.is_ascii()).count() > CHINESE_WORD_CHARS;
        !self.is_quoted && !self.follows_bare_equals() && (is_call || is_member || is_sentence)
    }

    /// `name=value`, which prose never writes.
    pub fn follows_bare_equals(&self) -> bool {
        self.before.ends_with('=') && !self.before.ends_with(" =")
    }
}

/// The span inside the quotation marks that `rest` begins with.
fn quoted(rest: &str) -> Option<Range<usize>> {
    let (inside, escapes, close) = WRAPPERS.iter().find_map(|wrapper| {
        let escaped = rest.strip_prefix(wrapper)?;
        let bare = escaped.trim_start_matches('\\');
        let (open, close) = QUOTES.iter().find(|(open, _)| bare.starts_with(open))?;
        Some((&bare[open.len()..], escaped.len() - bare.len(), *close))
    })?;
    let start = rest.len() - inside.len();
    let mut backslashes = 0;
    for (at, c) in inside.char_indices() {
        if matches!(c, '\r' | '\n') {
            return Some(start..start + at);
        }
        // Each level of nesting doubles a backslash, and adds one to a quotation mark.
        let is_unescaped = backslashes % (2 * escapes + 2) == escapes;
        // A mark that is doubled, or has a letter behind it, is a part of the value.
        let ends = |after: &str| {
            !after.starts_with(|c: char| c.is_ascii_alphanumeric()) && !after.starts_with(close)
        };
        if is_unescaped
            && inside[at..].strip_prefix(close).is_some_and(ends)
            && !inside[..at].ends_with(close)
        {
            return Some(start..start + at - escapes);
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    Some(start..rest.len())
}

/// Whether `rest` begins with the end of a string that has the name in it, as in `input("password: ")`.
fn ends_a_string(before: &str, rest: &str) -> bool {
    let Some(mark) = rest.chars().next().filter(|&mark| matches!(mark, '"' | '\'' | '`')) else {
        return false;
    };
    let is_followed_by_syntax =
        rest[1..].chars().next().is_none_or(|c| c.is_whitespace() || ")]},;+".contains(c));
    let opens =
        |(outside, _): (&str, &str)| outside.is_empty() || outside.ends_with([' ', '(', '[', '=', ':', ',']);
    is_followed_by_syntax && before.rsplit_once(mark).is_some_and(opens)
}

/// An unquoted value ends at a space, at the next field, or at the end of the string around it.
fn bare_length(rest: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| {
        let after = &rest[at + c.len_utf8()..];
        match c {
            '"' | '\'' | '`' => {
                after.chars().next().is_none_or(|c| !c.is_ascii_graphic() || ")]},;>/".contains(c))
            }
            ';' | '&' | ',' => {
                let name =
                    after.bytes().take_while(|&byte| byte.is_ascii_alphabetic() || byte == b'_').count();
                name >= 4 && after[name..].starts_with('=')
            }
            '<' => after.starts_with('/') && at > 0,
            _ => c.is_whitespace() || "，。；、）".contains(c),
        }
    };
    rest.char_indices().find(ends).map_or(rest.len(), |(at, _)| at)
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// A variable, a placeholder, a mask or a word such as `missing`.
pub fn is_stand_in(value: &str) -> bool {
    let placeholder = regex!(
        r"^(?:\$[{(]|\{\{(?:$|\.|.*\}\})|#\{|(?:\$(?:env:)?[A-Z_]+|%[A-Z_]+%|</?[A-Za-z_ -]+/?>|(?::?(?:\{[a-z_.]*\}|%[svq]))+|\*+|x{3,})$)"
    );
    let word = value.trim_end_matches([')', ',', '.', ';']);
    value.starts_with(MASK.trim_end_matches(']'))
        || word.len() <= 3 && !word.contains(char::is_alphanumeric)
        || is_among(NOT_SECRET, word.trim_matches(['[', ']', '(', '}']))
        || placeholder.is_match(word)
}

pub fn has_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit())
}

/// Unlike a word of a sentence.
pub fn looks_generated(value: &str) -> bool {
    let capitals = value.chars().filter(char::is_ascii_uppercase).count();
    let is_mixed = capitals >= 3 && value.contains(|c: char| c.is_ascii_lowercase());
    value.len() >= 8
        && value.is_ascii()
        && (has_digit(value) || is_mixed || value.len() >= 24 && !value.contains([':', '/']))
}

/// Unlike a name, a date or a path too: it has a long run of mixed letters and digits.
pub fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| run.len() >= 12 && has_digit(run) && run.contains(char::is_alphabetic);
    value.len() >= 16 && value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(is_mixed)
}

/// Like a password that a person chose, and unlike a word, a small number, a date or an address.
pub fn looks_chosen(value: &str) -> bool {
    let word = value.trim_end_matches([')', ',', '.', ';']);
    let is_mixed = word.contains(|c: char| c.is_ascii_alphabetic()) && !word.contains([':', '/', '=']);
    word.len() >= 6 && has_digit(word) && (is_mixed || word.bytes().all(|byte| byte.is_ascii_digit()))
}
