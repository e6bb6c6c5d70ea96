//! Words that one line alone shows to be variables: dates, units, hosts, users, threads.

use std::ops::Range;

use super::chinese::split_off_name;
use super::line::Line;
use super::scan::Kind;
use super::words::{self, Section, Weight};

/// A header's level comes within this many tokens.
const HEADER_TOKENS: usize = 16;
/// In an access log: the protocol, the status, the size and the referrer with its scheme.
const TOKENS_AFTER_REQUEST: usize = 5;

pub fn mask_evident(line: &mut Line) {
    mask_syslog_host(line);
    mask_thread(line);
    split_off_name(line);
    let flags = line.words().filter(|word| is_flag(word)).count();
    for at in 0..line.tokens.len() {
        let follows_sign = line.gap_before(at) != " ";
        if follows_sign && let Some(span) = user_agent(line, at).or_else(|| identity(line, at)) {
            line.mask(span);
        } else if line.word(at).is_some_and(|word| {
            is_evident(line, at, word) || (is_flag(word) && is_incidental(line, at, flags))
        }) {
            line.mask(at..at + 1);
        }
    }
    keep_glog_level(line);
    line.has_message = (0..line.tokens.len()).any(|at| {
        let is_prose = line.word(at).is_some() && !line.is_key(at) && !line.is(at, Section::Level);
        is_prose && line.key_of(at).is_none_or(says_what_happened)
    });
}

fn is_evident(line: &Line, at: usize, word: &str) -> bool {
    let known = line.sections(at);
    let follows_variable = at > 0 && line.is_variable(at - 1);
    if known.has(Section::Date) {
        let next = (at + 1..=at + 2).find(|&next| !line.is(next, Section::Date));
        return follows_variable || next.is_some_and(|next| line.is_variable(next));
    }
    if known.has(Section::Unit) && follows_variable && !line.is_key(at) {
        // A lone capital is a level: `D` in Android's log.
        return word.len() > 1 || word == "B" || word.as_bytes()[0].is_ascii_lowercase();
    }
    let is_web_user = follows_variable
        && line.gap_before(at) == " - "
        && line.gap_after(at) == " ["
        && line.text_of(at + 1).matches('/').count() == 2;
    is_web_user
        || is_hex_number(line, at, word)
        || is_address(line, at, word)
        || is_numbered_thing(line, at, word)
        || words::is_gibberish(word)
}

/// A number that happens to have letters only: a long one, a part of `aa:bb:cc`, or a byte of a dump.
fn is_hex_number(line: &Line, at: usize, word: &str) -> bool {
    if !word.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return false;
    }
    let follows_variable = at > 0 && line.is_variable(at - 1);
    let is_in_address = (line.gap_before(at).ends_with(':') && follows_variable)
        || (line.gap_after(at) == ":" && line.text_of(at + 1).len() == word.len());
    let is_in_dump = word.len() == 2 && follows_variable && line.text_of(at - 1).len() == 2 && word != "be";
    word.len() >= 6 || is_in_address || is_in_dump
}

/// The name of a host, a file, a mailbox or an app's package.
fn is_address(line: &Line, at: usize, word: &str) -> bool {
    if !word.bytes().any(|byte| matches!(byte, b'.' | b'@')) {
        return word == "localhost";
    }
    if word.trim_matches('@').contains('@') {
        return true;
    }
    let Some((_, suffix)) = word.trim_end_matches('.').rsplit_once('.') else { return false };
    if word.contains(char::is_uppercase) {
        return !suffix.starts_with(char::is_uppercase) && words::is(suffix, Section::Suffix);
    }
    let is_country = suffix.len() == 2 && words::sections(suffix).is_empty();
    let has_port = line.gap_after(at) == ":"
        && line.is_variable(at + 1)
        && (words::weight(word) == Weight::Name || word.matches('.').count() >= 2);
    let is_package = ["com.", "org.", "net."].iter().any(|root| word.starts_with(root))
        && !line.gap_after(at).starts_with([':', '[']);
    words::is(suffix, Section::Suffix) || is_country || has_port || is_package
}

/// `ORD-12345` after `order` is no error code.
fn is_numbered_thing(line: &Line, at: usize, word: &str) -> bool {
    line.tokens[at].kind == Kind::Word
        && word.ends_with(|last: char| last.is_ascii_digit())
        && !line.gap_before(at).contains(':')
        && line.word_before(at).is_some_and(words::names_a_thing)
}

pub fn is_flag(word: &str) -> bool {
    ["true", "false", "null"].iter().any(|flag| word.eq_ignore_ascii_case(flag))
}

/// A flag is beside the point unless it is a verdict, or the line's only flag and says whether something happened.
fn is_incidental(line: &Line, at: usize, flags: usize) -> bool {
    let name = line.word_before(at).unwrap_or_default();
    let is_verdict =
        words::is_trouble(name) || words::parts(name).any(|part| words::is(part, Section::Verdict));
    !is_verdict && (flags > 1 || words::weight(name) < Weight::Outcome)
}

pub fn says_what_happened(key: &str) -> bool {
    words::parts(key)
        .map(words::sections)
        .any(|part| part.has(Section::Meaning) || part.has(Section::Trouble))
}

/// The value in `user=alice`, `"city": "New York"` or `用户：张三`.
fn identity(line: &Line, at: usize) -> Option<Range<usize>> {
    let before = line.word_before(at)?;
    let is_chinese_key = !before.is_ascii() && matches!(line.gap_before(at), ":" | ": " | "：" | "[" | "【");
    let key = if is_chinese_key { before } else { line.key_of(at)? };
    let span = line.quotation(at).unwrap_or(at..at + 1);
    // Chinese has no spaces, so `用户：张三登录` may hold more than the name.
    let is_telling = |word: &str| {
        if word.is_ascii() {
            words::is_trouble(word)
        } else {
            word.chars().count() > 3 || words::is_trouble(word)
        }
    };
    ((words::head_sections(key).has(Section::Identity) || key.ends_with('人'))
        && !says_what_happened(key)
        && !span.clone().filter_map(|at| line.word(at)).any(is_telling))
    .then_some(span)
}

/// A quotation that begins like `Mozilla/5.0`, or that follows the referrer in an access log.
fn user_agent(line: &Line, at: usize) -> Option<Range<usize>> {
    let gap = Some(line.gap_before(at)).filter(|gap| gap.ends_with('"'))?;
    let has_version = line.text_of(at).split_once('/').is_some_and(|(product, version)| {
        product.starts_with(char::is_alphabetic)
            && product != "HTTP"
            && version.starts_with(|first: char| first.is_ascii_digit())
    });
    let follows_referrer = || {
        gap.ends_with("\" \"")
            && (at.saturating_sub(TOKENS_AFTER_REQUEST)..at)
                .any(|before| line.text_of(before).starts_with("HTTP/"))
            && words::weight(line.text_of(at)) < Weight::Outcome
    };
    (has_version || follows_referrer()).then(|| line.quotation(at)).flatten()
}

/// The host in `12:00:01 host program[42]:`, and without the process id after syslog's own date.
fn mask_syslog_host(line: &mut Line) {
    let is_stamp = |&at: &usize| line.is_variable(at) || line.is(at, Section::Date);
    let host = (0..line.tokens.len()).take_while(is_stamp).count();
    if host < 3 || line.gap_before(host) != " " || line.gap_after(host) != " " {
        return;
    }
    let after_program = line.gap_after(host + 1);
    let has_pid = after_program == "[" && line.is_variable(host + 2);
    let is_dated = line.is(0, Section::Date) && line.gap_before(host - 1) == ":";
    let is_syslog = has_pid || (is_dated && after_program.starts_with([':', '(']));
    if is_syslog && words::weight(line.text_of(host)) < Weight::Outcome {
        line.mask(host..host + 1);
    }
}

/// The bracket beside the level, if it looks like a thread's name or a logger's name follows it.
fn mask_thread(line: &mut Line) {
    let Some(level) = (0..line.tokens.len().min(HEADER_TOKENS)).find(|&at| line.is(at, Section::Level))
    else {
        return;
    };
    let opens = |&at: &usize| at < line.tokens.len() && line.gap_before(at).trim_end().ends_with('[');
    let after = (level + 1..level + 3)
        .find(opens)
        .filter(|&open| open == level + 1 || line.tokens[level + 1].kind != Kind::Word);
    let before = (0..level).rfind(opens).filter(|_| line.gap_before(level).contains(']'));
    let threads =
        [before, after].map(|open| bracket(line, open?).filter(|span| is_thread(line, span.clone())));
    threads.into_iter().flatten().for_each(|span| line.mask(span));
}

fn bracket(line: &Line, open: usize) -> Option<Range<usize>> {
    let mut depth = 1;
    let last = (open..line.tokens.len()).find(|&at| {
        line.gap_after(at).bytes().any(|byte| {
            depth += i32::from(byte == b'[') - i32::from(byte == b']');
            depth == 0
        })
    })?;
    Some(open..last + 1)
}

fn is_thread(line: &Line, span: Range<usize>) -> bool {
    let has_message = (span.end..line.tokens.len()).any(|at| line.word(at).is_some());
    let is_telling = |at: usize| {
        line.tokens[at].kind == Kind::Code
            || line.is(at, Section::Level)
            || line.is(at, Section::Trouble)
            || (line.is_key(at) && says_what_happened(line.text_of(at)))
    };
    let looks_like =
        |at: usize| line.is_variable(at) || words::head_sections(line.text_of(at)).has(Section::Thread);
    let logger = span.end + usize::from(line.is(span.end, Section::Level));
    let precedes_logger = line.text_of(logger).matches('.').count() >= 2;
    has_message && !span.clone().any(is_telling) && (precedes_logger || span.into_iter().any(looks_like))
}

/// glog joins the level to the date: of `E0102`, only the `E` counts.
fn keep_glog_level(line: &mut Line) {
    if let [b'I' | b'W' | b'E' | b'F', _, _, _, _, b' ', _, _, b':', ..] = line.text.as_bytes()
        && line.text_of(0).bytes().skip(1).all(|byte| byte.is_ascii_digit())
        && line.text_of(0).len() == 5
        && line.is_variable(1)
    {
        line.tokens[0].end = 1;
        line.tokens[0].kind = Kind::Word;
        line.tokens[1].start = 1;
    }
}
