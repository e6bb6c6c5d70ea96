//! Cuts a line into words and variables. Every line passes through here, so this looks at each byte once.

use std::ops::Range;

use super::codes;
use super::words::{Sections, leading_bytes};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// It has digits, yet it tells events apart: `404`, `ORA-00942`.
    Code,
    /// A number that would pass for the status of HTTP, SMTP or FTP. It is one unless other numbers turn up in its place.
    Guess,
    Variable,
}

/// A span of a text of under 64 KiB. The punctuation between tokens plays no part in a line's identity.
#[derive(Debug, Clone, Copy)]
pub struct Token {
    pub start: u16,
    pub end: u16,
    pub kind: Kind,
    /// Looked up only once the token is in a `Line`, which most tokens never are.
    pub sections: Sections,
}

impl Token {
    pub fn range(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    pub fn is_variable(self) -> bool {
        self.kind == Kind::Variable
    }
}

/// For the signature. Each has a byte that UTF-8 never has.
const SEEDS: [u64; 2] = [0x9e37_79b9_7f4a_ff15, 0xd1b5_4a32_d192_ff03];

const BREAK: u8 = 1;
const DIGIT: u8 = 2;
const SLASH: u8 = 4;
const LOWER: u8 = 8;
const UPPER: u8 = 16;
/// The first byte of a Chinese or Japanese character, or of a symbol or punctuation beyond ASCII. It ends a word, too.
const WIDE: u8 = 32;

static CLASS: [u8; 256] = {
    let mut class = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        class[byte] = match byte as u8 {
            0..=b' ' | b'=' | b',' | b';' | b':' | b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'<' | b'>' => {
                BREAK
            }
            b'"' | b'\'' | b'`' | b'|' | b'*' | b'!' | b'?' | b'#' | b'&' => BREAK,
            0xc2 | 0xe2..=0xe9 | 0xef => BREAK | WIDE,
            b'0'..=b'9' => DIGIT,
            b'/' | b'\\' => SLASH,
            b'A'..=b'Z' => UPPER,
            b'a'..=b'z' | 0x80.. => LOWER,
            _ => 0,
        };
        byte += 1;
    }
    class
};

fn class(byte: u8) -> u8 {
    CLASS[usize::from(byte)]
}

/// Replaces `tokens` with those of `text`.
pub fn scan(text: &str, tokens: &mut Vec<Token>) {
    tokens.clear();
    let bytes = text.as_bytes();
    let mut may_have_status = false;
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        let mut seen = class(bytes[at]);
        at += 1;
        if seen == BREAK {
            continue;
        }
        let mut kind = Kind::Word;
        if seen & WIDE != 0 {
            at = start + 3 * bytes[start..].chunks(3).take_while(|wide| is_wide_letter(wide)).count();
            if at == start {
                at = text.ceil_char_boundary(start + 1);
                // Arrows, ticks and crosses say something.
                if !matches!(bytes[start..at], [0xe2, 0x81..=0xbf, _]) {
                    continue;
                }
            }
        } else {
            while at < bytes.len() && class(bytes[at]) & BREAK == 0 {
                seen |= class(bytes[at]);
                at += 1;
            }
            if seen & SLASH != 0 && is_path(&bytes[start..at]) {
                at = end_of_path(bytes, start..at);
                kind = Kind::Variable;
                // The scheme or the drive belongs to the path.
                if start > 1 && bytes[start - 1] == b':' && begins_after_scheme(bytes, start, tokens) {
                    tokens.last_mut().expect("the scheme").kind = Kind::Variable;
                }
            } else if let Some(length) = word_before_dots(&bytes[start..at], seen) {
                at = start + length;
            } else if seen & DIGIT != 0 {
                let word = &text[start..at];
                may_have_status |= seen == DIGIT && codes::may_be_status(word);
                kind = if seen & (LOWER | UPPER) == 0 {
                    Kind::Variable
                } else {
                    codes::by_form(word, &bytes[at..])
                };
                if kind == Kind::Variable && codes::is_announced(text, tokens, start..at) {
                    kind = Kind::Code;
                }
            } else if seen & (LOWER | UPPER) == 0 {
                continue;
            }
        }
        tokens.push(Token { start: start as u16, end: at as u16, kind, sections: Sections::default() });
    }
    if may_have_status {
        codes::mark_http_status(text, tokens);
    }
}

fn is_wide_letter(bytes: &[u8]) -> bool {
    matches!(bytes, [0xe4..=0xe9, _, _] | [0xe3, 0x81..=0xbf, _])
}

/// The length of `retrying` in `retrying...3`.
fn word_before_dots(chunk: &[u8], seen: u8) -> Option<usize> {
    if seen & DIGIT == 0 {
        return None;
    }
    let length = chunk.iter().position(|byte| !byte.is_ascii_alphabetic())?;
    (length > 0 && chunk[length..].starts_with(b"..")).then_some(length)
}

/// `and/or`, `I/O` and Android's `E/Tag` are words.
fn is_path(word: &[u8]) -> bool {
    let is_slash = |byte: &u8| class(*byte) == SLASH;
    if matches!(word, [b'A'..=b'Z', b'/', b'A'..=b'Z' | b'a'..=b'z', ..]) && !word[2..].iter().any(is_slash) {
        return false;
    }
    word.iter().filter(|byte| is_slash(byte)).count() > 1
        || word.first().is_some_and(is_slash)
        || word[..word.len() - 1].iter().any(|byte| matches!(byte, b'.' | b'\\' | b'~'))
}

/// A URL's port, query and fragment vary with it, and so does the rest of `/wiki/Go_(game)`.
fn end_of_path(bytes: &[u8], Range { start, end: at }: Range<usize>) -> usize {
    let length_until = |ends: fn(u8) -> bool| bytes[at..].iter().take_while(|&&byte| !ends(byte)).count();
    let ends_url =
        |byte| matches!(byte, 0..=b' ' | b'"' | b'\'' | b')' | b']' | b'>' | b'|' | b',' | 0xe3 | 0xef);
    let end = at
        + match bytes[at..] {
            [b'?' | b'#' | b'&', ..] => length_until(ends_url),
            [b':', b'0'..=b'9', ..] if bytes[start..].starts_with(b"//") => length_until(ends_url),
            [b';', ..] if bytes[at..].starts_with(b";jsessionid=") => length_until(ends_url),
            [b'(', ..] if bytes[at - 1] == b'_' => {
                length_until(|byte| matches!(byte, 0..=b' ' | b'"' | b'\''))
            }
            // A folder or a file with a Chinese name.
            [0xe4..=0xe9, ..] if class(bytes[at - 1]) == SLASH => {
                length_until(|byte| class(byte) == BREAK || matches!(byte, 0xe3 | 0xef))
            }
            _ => return at,
        };
    // In `读取/数据/报表.xlsx失败` the path ends with its extension.
    let dot = bytes[at..end].iter().rposition(|&byte| byte == b'.').map_or(end, |dot| at + dot);
    bytes[dot..end].iter().position(|byte| !byte.is_ascii()).map_or(end, |length| dot + length)
}

fn begins_after_scheme(bytes: &[u8], start: usize, tokens: &[Token]) -> bool {
    tokens.last().is_some_and(|last| {
        usize::from(last.end) == start - 1 && (last.range().len() == 1 || bytes[start..].starts_with(b"//"))
    })
}

/// Lines with the same words and codes have the same signature.
pub fn signature(text: &str, tokens: &[Token]) -> u64 {
    let mut hash = u64::from(tokens.is_empty());
    for token in tokens.iter().filter(|token| !token.is_variable()) {
        let Range { mut start, end } = token.range();
        while start < end {
            let piece = leading_bytes(&text.as_bytes()[start..], (end - start).min(16));
            let product =
                u128::from(piece as u64 ^ hash ^ SEEDS[0]) * u128::from((piece >> 64) as u64 ^ SEEDS[1]);
            hash = product as u64 ^ (product >> 64) as u64;
            start += 16;
        }
        hash = hash.wrapping_add(1);
    }
    hash
}

pub fn hash_of(word: &[u8]) -> u64 {
    use std::hash::Hasher;
    let mut hasher = rustc_hash::FxHasher::default();
    hasher.write(word);
    hasher.finish()
}

pub fn mix(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(23) ^ next).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1)
}
