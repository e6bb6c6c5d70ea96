//! Words of English and Chinese text, for matching one text with another.

use regex::regex;

use crate::util::first_chars;

/// Words are cut to this many letters, which makes "restarts" meet "restarted".
const STEM_CHARS: usize = 6;

/// Scripts that put no spaces between words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}')
}

/// Calls `visit` with each stem of `text` as it is written; for Chinese, with each pair of characters.
pub fn each_stem<'a>(text: &'a str, mut visit: impl FnMut(&'a str)) {
    let mut rest = text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        rest = &rest[start..];
        let unspaced = rest.starts_with(is_unspaced);
        let plain = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let ends = |c: char| !c.is_alphanumeric() || is_unspaced(c) != unspaced;
        let end = rest[plain..].find(ends).map_or(rest.len(), |more| plain + more);
        let (word, after) = rest.split_at(end);
        rest = after;
        if unspaced {
            let last_start = word.char_indices().nth_back(1).map_or(0, |(at, _)| at);
            for (at, _) in word.char_indices().take_while(|&(at, _)| at <= last_start) {
                visit(first_chars(&word[at..], 2));
            }
        } else if word.bytes().any(|byte| byte.is_ascii_digit()) {
            visit(word);
        } else if end == plain {
            visit(&word[..end.min(STEM_CHARS)]);
        } else {
            visit(first_chars(word, STEM_CHARS));
        }
    }
}

/// The distinct stems of `text`, in lower case and sorted.
pub fn stems(text: &str) -> Vec<String> {
    let mut stems = Vec::new();
    each_stem(text, |stem| stems.push(stem.to_lowercase()));
    stems.sort();
    stems.dedup();
    stems
}

/// How many of `wanted` are among the stems of `text`.
pub fn shared(wanted: &[String], text: &str) -> usize {
    let present = stems(text);
    wanted.iter().filter(|stem| present.binary_search(stem).is_ok()).count()
}

/// The numbers in `text`, and the names that are no ordinary words: `pg-ord-27`, `max_rows`, `KeypadLocked`.
pub fn names_and_numbers(text: &str) -> impl Iterator<Item = &str> {
    let terms = regex!(r"[0-9]{1,3}(?:,[0-9]{3})+|[A-Za-z0-9_]+(?:[-.:/][A-Za-z0-9_]+)*");
    terms.find_iter(text).map(|term| term.as_str()).filter(|term| {
        let has_hump = term
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        has_hump
            || term.contains(|c: char| c.is_ascii_digit() || c == '_')
            || term.contains('.') && term.len() > 4
    })
}

/// `text` on one line, cut to `chars` characters with a mark where it was longer.
pub fn clip(text: &str, chars: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = words.take(chars + 1).collect::<Vec<_>>().join(" ");
    let kept = first_chars(&line, chars);
    if kept.len() < line.len() { format!("{}…", first_chars(kept, chars - 1)) } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_cover_both_scripts() {
        assert_eq!(
            stems("Restarted 磁盘满 pg27abcdef, 好 restarts"),
            ["pg27abcdef", "restar", "好", "盘满", "磁盘"]
        );
    }

    #[test]
    fn names_and_numbers_leave_out_ordinary_words() {
        let found: Vec<_> =
            names_and_numbers("A well-known KeypadLocked hit 8,600 on pg-ord-27, e.g. 共47次.").collect();
        assert_eq!(found, ["KeypadLocked", "8,600", "pg-ord-27", "47"]);
    }
}
