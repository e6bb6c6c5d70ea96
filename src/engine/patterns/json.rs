//! JSON lines as the text that they stand for.

/// Undoes the escapes in a JSON line, if it has any. Left as they are, `\n` would look like a path, and Chinese
/// written as `\u5931\u8d25` like a number.
pub fn unescape(line: &str) -> Option<String> {
    if !line.ends_with('}') || memchr::memchr(b'\\', line.as_bytes()).is_none() {
        return None;
    }
    let mut text = String::with_capacity(line.len());
    let mut rest = line;
    while let Some((before, escape)) = rest.split_once('\\') {
        text.push_str(before);
        let code = escape.get(1..5).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let (character, length) = match (escape.as_bytes().first(), code) {
            (Some(b'u'), Some(code)) => (char::from_u32(code).unwrap_or(' '), 5),
            (Some(b'n' | b'r' | b't'), _) => (' ', 1),
            (Some(b'"'), _) => ('\'', 1),
            (Some(b'/'), _) => ('/', 1),
            (Some(b'\\'), _) => ('\\', 1),
            _ => ('\\', 0),
        };
        text.push(character);
        rest = &escape[length..];
    }
    Some(text + rest)
}
