//! The few things with digits that tell events apart: statuses, error codes and the names of exceptions.

use std::ops::Range;
use std::sync::LazyLock;

use super::scan::{Kind, Token};
use super::words::{self, Section, Weight};

const HTTP_METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "HTTP"];
/// The first words of the reason phrases, as in `502 Bad Gateway`.
const HTTP_REASONS: [&str; 15] = [
    "OK",
    "Created",
    "Accepted",
    "Moved",
    "Found",
    "Bad",
    "Unauthorized",
    "Forbidden",
    "Not",
    "Conflict",
    "Too",
    "Internal",
    "Service",
    "Gateway",
    "Unprocessable",
];
const CHINESE_ANNOUNCERS: [&str; 11] =
    ["状态码", "错误码", "返回码", "响应码", "退出码", "异常码", "结果码", "错误号", "代码", "状态", "错误"];
/// The number after one of these is a code.
const ANNOUNCERS: &str = "code errcode err errno errnum error errorcode exit exitcode hr hresult http ntstatus rc rcode \
    retcode returncode sig signal sqlcode sqlstate status statuscode";
/// These count only as JSON keys.
const LEVEL_KEYS: &str = "level severity";
/// After these, a code is a number that looks like a failure or follows a word for one.
const WEAK_ANNOUNCERS: &str = "exited failed got response result ret returned with";

/// The last two letters of all those words.
static ENDINGS: LazyLock<[bool; 1024]> = LazyLock::new(|| {
    let mut endings = [false; 1024];
    for word in [ANNOUNCERS, LEVEL_KEYS, WEAK_ANNOUNCERS].iter().flat_map(|list| list.split(' ')) {
        if let [.., first, second] = *word.as_bytes() {
            endings[ending(first, second)] = true;
        }
    }
    endings
});

const LONGEST_CODE: usize = 12;

/// Judges a word of letters and digits by itself and by what comes `after` it.
pub fn by_form(word: &str, after: &[u8]) -> Kind {
    let bytes = word.as_bytes();
    if matches!(bytes, [.., b'A'..=b'z', b'a'..=b'z', b'a'..=b'z', b'a'..=b'z']) {
        if word.ends_with("Exception") || word.ends_with("Error") || is_class(bytes) {
            return Kind::Word;
        }
        let says_what =
            || words::parts(word).next().is_some_and(|part| words::weight(part) >= Weight::Grammar);
        // `oauth2_login` and `oauth2_logout` are two events, where `node17.example` is a name.
        let has_one_digit = || bytes.iter().filter(|byte| byte.is_ascii_digit()).count() == 1;
        return if says_what() && has_one_digit() { Kind::Code } else { Kind::Variable };
    }
    // `%BGP-5-ADJCHANGE` is how routers and firewalls name a message.
    if matches!(
        bytes,
        [b'%', b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z', ..] | [b'I', b'P', b'v' | b'V', b'4' | b'6']
    ) {
        return Kind::Code;
    }
    if !bytes[0].is_ascii_uppercase() {
        return Kind::Variable;
    }
    let prefix = bytes.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    let number = word[prefix..].trim_start_matches(['-', '_']).trim_end_matches('.');
    if prefix <= 6 && (3..=6).contains(&number.len()) && number.bytes().all(|byte| byte.is_ascii_digit()) {
        // `ORA-00942:` and `E1001` are codes. `ORD-12345` may be, until the log shows that it varies.
        let is_sure = after.starts_with(b":") || matches!(&word[..prefix], "E" | "ERR" | "ERROR" | "HTTP");
        return if is_sure { Kind::Code } else { Kind::Word };
    }
    let is_constant = word.contains('_') && !bytes.iter().any(u8::is_ascii_lowercase);
    if is_constant && word.split('_').any(|part| words::is(part, Section::Trouble)) {
        Kind::Code
    } else {
        Kind::Variable
    }
}

/// `org.example.v2.Client`.
fn is_class(word: &[u8]) -> bool {
    let last = word.iter().rposition(|byte| !byte.is_ascii_alphabetic()).map(|mark| &word[mark..]);
    word[0].is_ascii_lowercase() && matches!(last, Some([b'.' | b'$', b'A'..=b'Z', ..]))
}

/// Whether the words before a number say that it is a code, as in `status=503` and `exited with 137`.
pub fn is_announced(text: &str, before: &[Token], number: Range<usize>) -> bool {
    let Some(last) = before.last().filter(|last| last.kind == Kind::Word) else { return false };
    // Nearly every number fails this, which spares it the closer look.
    let ends_like_announcer = match text.as_bytes()[last.range()] {
        [.., 0x80..=0xff] => true,
        [.., first, second] => ENDINGS[ending(first, second)],
        _ => false,
    };
    number.len() <= LONGEST_CODE && ends_like_announcer && announces(text, before, number)
}

const fn ending(first: u8, second: u8) -> usize {
    (first % 32) as usize * 32 + (second % 32) as usize
}

fn announces(text: &str, before: &[Token], number: Range<usize>) -> bool {
    let last = before[before.len() - 1];
    let (word, gap) = (&text[last.range()], &text[last.end.into()..number.start]);
    let (value, after) = (text[number.clone()].trim_end_matches('.'), &text[number.end..]);
    let is_time = after.starts_with(':') && after[1..].starts_with(|next: char| next.is_ascii_digit());
    let is_joined = gap.chars().all(|between| " =:\"'([#：".contains(between));
    let is_plain =
        value.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_epoch = value.len() == 10 && value.starts_with('1');
    if is_time || is_epoch || !is_joined || !is_plain {
        return false;
    }
    if !word.is_ascii() {
        return CHINESE_ANNOUNCERS
            .iter()
            .any(|announcer| word.trim_end_matches(['为', '是']).ends_with(announcer));
    }
    let part = words::parts(word).next().unwrap_or(word);
    let is_in = |list: &str| {
        list.as_bytes().split(|&byte| byte == b' ').any(|name| name.eq_ignore_ascii_case(part.as_bytes()))
    };
    let tells_of_an_exit = || {
        let mut recent = before.iter().rev().take(3).map(|token| &text[token.range()]);
        is_in("exited with") && recent.any(|word| matches!(word, "exited" | "exiting" | "Exited" | "failed"))
    };
    if word == "ERROR" && !gap.contains('=') {
        // After the level comes a process id more often than a code.
        return after.starts_with(':') || after.starts_with(" (");
    }
    is_in(ANNOUNCERS)
        || (gap.contains("\":") && is_in(LEVEL_KEYS))
        || (is_failure_like(value) && is_in(WEAK_ANNOUNCERS))
        || tells_of_an_exit()
}

fn is_failure_like(value: &str) -> bool {
    (value.starts_with('-') && value.len() <= 6) || value.starts_with("0x8")
}

pub fn is_http_status(word: &str) -> bool {
    word.len() == 3
        && matches!(
            word.parse(),
            Ok(101 | 200..=207 | 301..=308 | 400..=431 | 444 | 451 | 499..=511 | 520..=526)
        )
}

/// As [`is_http_status`], with the common replies of SMTP and FTP.
pub fn may_be_status(word: &str) -> bool {
    word.len() == 3
        && (is_http_status(word) || matches!(word.parse(), Ok(250 | 450..=454 | 530 | 535 | 550..=554)))
}

/// Marks the status of a request: the first number after the method that can be one, or else the last before it.
/// A line without a request gets a guess at most.
pub fn mark_http_status(text: &str, tokens: &mut [Token]) {
    let word = |at: usize| tokens.get(at).map_or("", |token| &text[token.range()]);
    let is_candidate = |&at: &usize| {
        let Token { start, end, kind, .. } = tokens[at];
        end - start == 3 && is_http_status(word(at)) && {
            let before = &text.as_bytes()[..start.into()];
            let stands_alone = match before {
                [.., b':', _, _, b','] => false,
                [] | [.., b' ' | b'\t' | b'[' | b'(' | b'|' | b','] => true,
                _ => false,
            };
            kind == Kind::Code || (stands_alone && !words::is(word(at + 1), Section::Unit))
        }
    };
    let method =
        (0..tokens.len()).find(|&at| HTTP_METHODS.contains(&word(at)) || word(at).starts_with("HTTP/"));
    // The size of the reply may follow the status and look like one.
    let first_of_two = |last: usize| last.checked_sub(1).filter(is_candidate).unwrap_or(last);
    let has_reason = |&at: &usize| {
        HTTP_REASONS.contains(&word(at + 1)) && !text[tokens[at].end.into()..].starts_with("]:")
    };
    let status = match method {
        Some(method) => (method..tokens.len())
            .find(is_candidate)
            .or_else(|| (0..method).rfind(is_candidate).map(first_of_two)),
        None => (0..tokens.len()).filter(is_candidate).find(has_reason),
    };
    let follows_word = |&at: &usize| {
        at.checked_sub(1).map(|last| tokens[last]).is_some_and(|last| {
            let gap = &text[last.end.into()..tokens[at].start.into()];
            last.kind == Kind::Word
                && matches!(gap, "" | " " | " (" | "=" | ": " | "：" | "\":" | "\": " | " -> " | " => ")
        })
    };
    let is_open = |&at: &usize| {
        tokens[at].is_variable() && may_be_status(word(at)) && !words::is(word(at + 1), Section::Unit)
    };
    if let Some(status) = status {
        tokens[status].kind = Kind::Code;
    } else if let Some(guess) = (0..tokens.len()).filter(is_open).find(follows_word) {
        tokens[guess].kind = Kind::Guess;
    }
}
