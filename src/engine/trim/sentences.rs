//! Shortens a text: a description to whole sentences, anything else to its opening.

use unicode_segmentation::UnicodeSegmentation;

use crate::util::first_chars;

const ABBREVIATIONS: [&str; 9] = ["e.g.", "i.e.", "vs.", "cf.", "dr.", "mr.", "ms.", "no.", "approx."];

/// The most whole sentences that fit in `limit` characters, and the first one whatever its length.
pub fn shorten(text: &str, limit: usize) -> &str {
    let Some((limit_at, _)) = text.char_indices().nth(limit).filter(|_| limit > 0) else { return text };
    let mut kept = None;
    let mut open = 0;
    for (start, piece) in text.split_sentence_bound_indices() {
        let end = start + piece.trim_end().len();
        if end > limit_at && kept.is_some() {
            break;
        }
        open += piece.matches(['(', '（']).count();
        open = open.saturating_sub(piece.matches([')', '）']).count());
        if open == 0 && ends_sentence(piece.trim(), &text[end..]) {
            kept = Some(end);
        }
    }
    &text[..kept.unwrap_or(text.len())]
}

/// The first line, up to `limit` characters, with an ellipsis if there is more.
pub fn opening(text: &str, limit: usize) -> String {
    let text = text.trim();
    let start = first_chars(text.lines().next().unwrap_or_default(), limit).to_owned();
    if start.len() < text.len() { start + "…" } else { start }
}

/// Unicode also breaks at every line end, after abbreviations and list numbers, and inside a URL's query.
fn ends_sentence(piece: &str, rest: &str) -> bool {
    let bare = piece.trim_end_matches(['"', '\'', ')', '”', '’', '）', '」', '』']);
    let last_word = bare.rsplit([' ', '(']).next().unwrap_or_default().to_lowercase();
    if bare.ends_with(['。', '！', '？']) {
        true
    } else if bare.ends_with(['.', '!', '?']) {
        let has_words = bare.contains(char::is_alphabetic);
        let spaced = !rest.starts_with(|c: char| c.is_ascii() && !c.is_whitespace());
        has_words && spaced && !ABBREVIATIONS.contains(&last_word.as_str())
    } else {
        rest.starts_with("\n\n") && bare.ends_with(char::is_alphanumeric)
    }
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn cuts_only_at_sentence_ends() {
        for (text, limit, expected) in [
            ("One two. Three four. Five six.", 21, "One two. Three four."),
            ("A first sentence over the limit. Next.", 5, "A first sentence over the limit."),
            ("读取文件。返回全部内容！然后继续。", 13, "读取文件。返回全部内容！"),
            ("Ask Dr. Who, e.g. \"Why\". More here.", 20, "Ask Dr. Who, e.g. \"Why\"."),
            ("A wrapped\nline ends. More here.", 12, "A wrapped\nline ends."),
            ("Get http://a/b?Id=1 now. More here.", 16, "Get http://a/b?Id=1 now."),
            ("Run it (once. Only once). More.", 14, "Run it (once. Only once)."),
            ("Do this:\n1. Open it. Then more.", 12, "Do this:\n1. Open it."),
            ("no end at all in this text", 5, "no end at all in this text"),
            ("One. Two.", 0, "One. Two."),
        ] {
            assert_eq!(shorten(text, limit), expected);
        }
    }
}
