//! A log line with what tells nothing of its cause taken out. A time stamp alone costs twenty tokens.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::gist;
use super::words::is_unspaced;
use crate::util::first_chars;

/// A long line keeps this much of its start, of its end, and of a message between them.
const PART_CHARS: usize = 100;
/// An echo is this long at most, counting a Chinese character as three.
const ECHO_WIDTH: usize = 60;

static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";
    let parts = [
        r"\b[0-9]{2,4}[-/][0-9]{1,2}[-/][0-9]{1,4}(?:T[0-9:.]{8,}(?:Z|[+-][0-9:]{4,5})?)?",
        &format!(r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?{month} +[0-9]{{1,2}}\b"),
        &format!(r"\b[0-9]{{1,2}}[-/]{month}[-/][0-9]{{4}}:?"),
        r"\b[0-9]{1,2}:[0-9]{2}:[0-9]{2}(?:[.,:][0-9]+)?(?:Z| ?[+-][0-9]{2}:?[0-9]{2}| 20[0-9]{2}\b| UTC| [AP]M)?",
        r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b",
        r"\b(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?::[0-9]+)?\b",
        r"\b(?:0x)?[0-9a-fA-F]{12,}\b|_?-?[0-9]{9,}\b",
        r"\[[0-9]{4,}\]",
    ];
    Regex::new(&parts.join("|").replace(r"\b", r"(?-u:\b)")).expect("a fixed pattern")
});

/// What a model is shown of a line. A long one keeps its end too, where the root cause tends to be, and the message
/// that a structured log has between its other fields.
pub fn shorten(line: &str) -> String {
    // Windows' exit codes are as long as ids: -1073741819.
    let quiet = NOISE.replace_all(line, |noise: &Captures| {
        if noise[0].parse::<i32>().is_ok_and(|code| code <= -1_000_000_000) {
            noise[0].to_owned()
        } else {
            String::new()
        }
    });
    let words = quiet.split(|c: char| c.is_whitespace() || c.is_control());
    let short = words.filter(|word| word.contains(char::is_alphanumeric)).collect::<Vec<_>>().join(" ");
    let short = if short.is_empty() { line.trim() } else { &short };
    let tail = match short.char_indices().nth_back(PART_CHARS - 1) {
        Some((tail, _)) if is_long(short) => tail,
        _ => return short.to_owned(),
    };
    let head = first_chars(short, PART_CHARS - 1).len();
    let Some(message) = gist::message(short, head..tail, PART_CHARS) else {
        return format!("{}…{}", &short[..head], &short[tail..]);
    };
    let (start, end) = (message.start.max(head), message.end.min(tail));
    let gap = |from: usize, to: usize| match &short[from..to] {
        few if few.len() <= 3 => few,
        _ => "…",
    };
    [&short[..head], gap(head, start), &short[start..end], gap(end, tail), &short[tail..]].concat()
}

fn is_long(text: &str) -> bool {
    text.chars().nth(2 * PART_CHARS).is_some()
}

/// The words of a shortened line that a model repeats before it labels the line.
pub(super) fn echo(short: &str) -> String {
    let message = gist::message(short, 0..short.len(), PART_CHARS).filter(|_| is_long(short));
    let words = plain_words(message.map_or(short, |message| &short[message]));
    let mut room = ECHO_WIDTH;
    let fitting = words.iter().rev().take_while(|word| {
        let left = room.checked_sub(word.len());
        room = left.unwrap_or(0).saturating_sub(1);
        left.is_some()
    });
    words[words.len() - fitting.count()..].join(" ")
}

/// The words that carry the message and cost a token each. They hold nothing that a grammar or JSON would have to
/// escape.
pub(super) fn plain_words(short: &str) -> Vec<&str> {
    let is_plain = |word: &&str| {
        let is_code =
            word.len() == 3 && word.starts_with(['4', '5']) && word.bytes().all(|byte| byte.is_ascii_digit());
        let is_level = ["error", "warn", "warning", "info", "debug", "level", "msg", "a", "an", "the"]
            .iter()
            .any(|level| word.eq_ignore_ascii_case(level));
        let is_word = word.chars().all(|c| c.is_alphabetic() || "'_-".contains(c))
            && word.contains(char::is_alphabetic);
        is_code || is_word && !is_level
    };
    // Of a dotted name only the last part, such as the exception's class, says anything.
    let words = short
        .split(|c: char| c.is_whitespace() || !c.is_alphanumeric() && !"'_-./\\".contains(c))
        .flat_map(|word| word.split(|c: char| c.is_ascii_digit() && word.contains(is_unspaced)))
        .map(|word| word.trim_matches(['\'', '.', '-']))
        .map(|word| {
            word.rsplit_once('.')
                .map(|(_, last)| last)
                .filter(|last| last.starts_with(char::is_uppercase))
                .unwrap_or(word)
        });
    words.filter(is_plain).map(|word| first_chars(word, if word.is_ascii() { 30 } else { 16 })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_and_ids_go_and_codes_stay() {
        let cases = [
            (
                "2027-01-02T09:00:01.123Z ERROR upstream 10.0.0.7:8080 answered 502",
                "ERROR upstream answered 502",
            ),
            ("Jan  2 09:00:01 web1 sshd[4410]: Failed password", "web1 sshd: Failed password"),
            ("[Sun Dec 04 04:47:44 2005] [error] hr=0x80070005", "[error] hr=0x80070005"),
            ("2027/01/02 09:00:01,552 磁盘已满", "磁盘已满"),
            ("09:00:01", "09:00:01"),
            ("GET /a [500] job 1798884000 exit -1073741819", "GET /a [500] job exit -1073741819"),
        ];
        for (line, short) in cases {
            assert_eq!(shorten(line), short);
        }
    }

    #[test]
    fn a_long_line_keeps_both_ends() {
        let short = shorten(&format!("job failed {} 因为磁盘已满", "k=1 ".repeat(500)));
        assert!(short.starts_with("job failed") && short.ends_with("因为磁盘已满"));
        assert_eq!(short.chars().count(), 2 * PART_CHARS);
    }

    #[test]
    fn an_echo_has_the_plain_words() {
        assert_eq!(
            echo(r#"ERROR "GET /a/b" 504 java.net.SocketTimeoutException: can't read \x01"#),
            "GET 504 SocketTimeoutException can't read"
        );
        assert_eq!(echo("订单1234写入失败：磁盘已满"), "订单 写入失败 磁盘已满");
    }
}
