//! JSON lines, and logfmt's quoted values, as the text that they stand for.

use crate::engine::input::without_terminal_codes;

/// Undoes the escapes in a line, if it has any. Left as they are, `\n` would look like a path, and Chinese
/// written as `\u5931\u8d25` like a number. The frames of a stack trace are left out, as they are elsewhere.
pub fn unescape(line: &str) -> Option<String> {
    memchr::memchr(b'\\', line.as_bytes())?;
    // One `\"` alone is the end of a quoted Windows folder.
    let is_logfmt = || {
        (line.contains("=\"") || line.ends_with('"'))
            && line.matches("\\\"").nth(1).is_some()
            && !line.contains(":\\")
    };
    if !line.ends_with('}') && !is_logfmt() {
        return None;
    }
    let mut text = String::with_capacity(line.len());
    let mut rest = line;
    let mut in_trace = false;
    while let Some((before, escape)) = rest.split_once('\\') {
        text.push_str(before);
        let code = || escape.get(1..5).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let (character, length) = match escape.as_bytes() {
            [b'u', ..] => code().map_or(('\\', 0), |code| (char::from_u32(code).unwrap_or(' '), 5)),
            [b'n', ..] => {
                in_trace = is_frame(&escape[1..], in_trace);
                (' ', if in_trace { end_of_line(escape) } else { 1 })
            }
            [b'r' | b't', ..] => (' ', 1),
            [b'"', ..] => ('\'', 1),
            [b'\\', b'\\', b'"', ..] => ('\'', 3),
            [b'/', ..] => ('/', 1),
            [b'\\', ..] => ('\\', 1),
            _ => ('\\', 0),
        };
        text.push(character);
        rest = &escape[length..];
    }
    Some(without_terminal_codes(text + rest))
}

/// Whether escaped text begins with a frame, or with another indented line of a trace that has begun.
fn is_frame(escaped: &str, in_trace: bool) -> bool {
    let body = escaped.trim_start_matches("\\t").trim_start_matches(' ');
    body.len() < escaped.len() && (in_trace || body.starts_with("at ") || body.starts_with("File \\\""))
}

/// Where the next `\n` or the closing quote is.
fn end_of_line(escaped: &str) -> usize {
    let mut at = 0;
    loop {
        match escaped.as_bytes()[at..] {
            [] | [b'"', ..] | [b'\\', b'n', ..] => return at,
            [b'\\', b'\\' | b'"', ..] => at += 2,
            _ => at += 1,
        }
    }
}
