//! Work on JSON text that serde doesn't do, or does too late.

use std::borrow::Cow;

use memchr::{memchr_iter, memmem};

/// A parsed value takes a hundred bytes and more, however short its text. A call with its result has about 15.
pub const MAX_VALUES: usize = 250_000;
/// Outside a string, each of these stands before one value.
const VALUE_OPENINGS: [u8; 3] = *b",[{";

/// Puts U+FFFD in place of each half of a surrogate pair that stands alone, and moves no other byte.
///
/// JavaScript writes such an escape for a string that it has cut inside an emoji. serde and llama-server refuse it.
pub fn mended(json: &str) -> Cow<'_, str> {
    const ESCAPE_BYTES: usize = r"\ud83d".len();
    let unit =
        |at: usize| u16::from_str_radix(json.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok();
    let (mut text, mut second_half) = (Cow::Borrowed(json), None);
    for at in memmem::find_iter(json.as_bytes(), r"\u") {
        match unit(at) {
            Some(0xD800..=0xDFFF) if second_half == Some(at) || is_escaped(json, at) => {}
            Some(0xD800..=0xDBFF) if matches!(unit(at + ESCAPE_BYTES), Some(0xDC00..=0xDFFF)) => {
                second_half = Some(at + ESCAPE_BYTES);
            }
            Some(0xD800..=0xDFFF) => text.to_mut().replace_range(at..at + ESCAPE_BYTES, r"\ufffd"),
            _ => {}
        }
    }
    text
}

/// Whether it has more than `MAX_VALUES`. Only a text with that many commas and brackets needs a close look.
pub fn has_too_many_values(json: &str) -> bool {
    let openings = |text: &str| -> usize {
        VALUE_OPENINGS.iter().map(|&byte| memchr_iter(byte, text.as_bytes()).count()).sum()
    };
    if json.len() <= MAX_VALUES || openings(json) <= MAX_VALUES {
        return false;
    }
    let mut quotes = memchr_iter(b'"', json.as_bytes()).filter(|&at| !is_escaped(json, at));
    let (mut values, mut outside) = (0, 0);
    while values <= MAX_VALUES {
        values += openings(&json[outside..quotes.next().unwrap_or(json.len())]);
        let Some(closing) = quotes.next() else { break };
        outside = closing + 1;
    }
    values > MAX_VALUES
}

/// The length of `text` inside a JSON string, but for the rare control characters that take six bytes.
pub fn text_bytes(text: &str) -> usize {
    text.len() + text.bytes().filter(|&byte| byte < b' ' || byte == b'"' || byte == b'\\').count()
}

fn is_escaped(json: &str, at: usize) -> bool {
    json.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn commas_and_brackets_in_a_string_are_no_values() {
        let list = format!("[{}0]", r#"{"\"":"\\"},"#.repeat(MAX_VALUES / 2));
        assert!(has_too_many_values(&list));
        assert!(!has_too_many_values(&serde_json::to_string(&[list]).unwrap()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_javascript_string_reads_as_its_lossy_decoding(
            pieces in prop::collection::vec(prop::sample::select(vec![
                (r"\ud83d", vec![0xD83D]),
                (r"\uDE00", vec![0xDE00]),
                (r"\ud55c", vec![0xD55C]),
                (r"\\", vec![0x5C]),
                ("ud83d", "ud83d".encode_utf16().collect()),
                ("读", vec![0x8BFB]),
            ]), 0..8),
        ) {
            let (escapes, units): (String, Vec<_>) = pieces.into_iter().unzip();
            let read: String = serde_json::from_str(&mended(&format!("\"{escapes}\""))).unwrap();
            prop_assert_eq!(read, String::from_utf16_lossy(&units.concat()));
        }
    }
}
