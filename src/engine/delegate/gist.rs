//! Where a long log line says what happened, among the fields that only say where and when.

use std::ops::Range;

use regex::regex;

use super::words::is_unspaced;
use crate::engine::patterns::tells_of_trouble;
use crate::util::first_chars;

/// The weight of a word for trouble, and of a message's first word. Any other word of a sentence weighs one.
const TELLING: usize = 3;

/// The stretch of about `chars` characters that is most like a message, among the words that reach into `within`.
pub(super) fn message(line: &str, within: Range<usize>, chars: usize) -> Option<Range<usize>> {
    let any_word = regex!(r#"((?i-u:\b(?:msg|message|err|error|reason)\b)(?:": ?"|="?))?[\p{L}0-9_]{1,60}"#);
    let weigh = |found: regex::Captures| {
        let word = found.get_match();
        let continues =
            line[word.end()..].strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_alphabetic));
        let is_prose = continues && word.as_str().chars().all(char::is_alphabetic);
        let is_telling = found.get(1).is_some() || tells_of_trouble(word.as_str());
        let weight = TELLING * usize::from(is_telling)
            + usize::from(is_prose)
            + word.as_str().matches(is_unspaced).count() / 2;
        // A sentence's last word weighs nothing itself, and belongs to it all the same.
        let next =
            if continues { line[word.end() + 1..].split(|c: char| !c.is_alphabetic()).next() } else { None };
        (word.start()..word.end() + next.map_or(0, |next| 1 + first_chars(next, 30).len()), weight)
    };
    let words: Vec<_> = any_word
        .captures_iter(line)
        .map(weigh)
        .filter(|(span, weight)| *weight > 0 && span.start < within.end && within.start < span.end)
        .collect();
    let stretch = |first: usize| {
        let start = words[first].0.start;
        let limit = start + first_chars(&line[start..], chars).len();
        let fitting = words[first..].iter().take_while(|(span, _)| span.end <= limit);
        fitting.fold((start..start, 0), |(_, sum), (span, weight)| (start..span.end, sum + weight))
    };
    let best = (0..words.len()).map(stretch).max_by_key(|&(_, weight)| weight);
    best.filter(|&(_, weight)| weight >= TELLING).map(|(span, _)| span)
}

/// About `chars` characters of `line`: its end, or its message where that comes earlier.
pub fn gist(line: &str, chars: usize) -> String {
    let last_start = line.char_indices().nth_back(chars).map_or(0, |(at, _)| at);
    let start =
        message(line, 0..line.len(), chars).map_or(last_start, |message| message.start.min(last_start));
    // Leaving out a few characters saves nothing.
    match (start, last_start) {
        (_, ..=8) => line.into(),
        _ if start == last_start => format!("…{}", &line[start..]),
        (0, _) => format!("{}…", first_chars(line, chars)),
        _ => format!("…{}…", first_chars(&line[start..], chars)),
    }
}
