//! Where another dialect builds blocks, links or emphasis by other rules, the parser reads a copy of the source in
//! which those places are spelled in CommonMark. Each byte keeps its offset, and the copy is never written.

use regex::regex;

use super::{directive, html};

/// Bold text may begin or end with one of these. CommonMark then wants a space outside, which Chinese lacks.
const PUNCTUATION: &str = ":：。，！？、；“”（）《》「」【】";

pub fn as_commonmark(source: &str) -> String {
    let mut copy = source.to_owned();
    // The parser takes a lone CR for the end of a line in some places only.
    for (at, _) in source.match_indices('\r').filter(|(at, _)| !source[at + 1..].starts_with('\n')) {
        overwrite(&mut copy, at, "\n");
    }
    let mut line_end = 0;
    for line in source.split_inclusive('\n') {
        line_end += line.len();
        let start = line_end - line.trim_start_matches([' ', '\t', '>']).len();
        if let Some(marker) = list_marker(&source[start..]) {
            overwrite(&mut copy, start, marker);
        }
    }
    close_up_targets(source, &mut copy);
    bolden(source, &mut copy);
    // Without a space, Hugo's `{{<name>}}` would hold an HTML tag.
    for start in memchr::memmem::find_iter(source.as_bytes(), "{{<") {
        overwrite(&mut copy, start + 2, "x");
    }
    copy
}

/// What is indented under an admonition, a tab, a definition or a component is its content, as under a list item.
/// CommonMark would take it for code.
fn list_marker(text: &str) -> Option<&'static str> {
    let opens = |marker: &&str| text.strip_prefix(marker).is_some_and(|rest| rest.starts_with(|c| c > ' '));
    if ["!!! ", "??? ", "???+ ", "=== \"", "===+ \"", "===! \""].iter().any(opens) {
        Some("-   x")
    } else if text.starts_with(": ") {
        Some("-")
    } else {
        is_component(text).then_some("- x")
    }
}

fn is_component(text: &str) -> bool {
    let Some(tag) = text.strip_prefix("</").or(text.strip_prefix('<')) else { return false };
    let name = tag.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
    matches!(name.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..])
        && !html::is_opaque(&name.to_ascii_lowercase())
        && directive::tag_length(text).is_some()
}

/// A link's target can't have spaces in CommonMark, but `{{ site.url }}/a` and `my file.md` do.
fn close_up_targets(source: &str, copy: &mut String) {
    let targets = regex!(r"\]\([^()\[\]` \n]+ (?:[^()\[\]`\n]|\([^()`\n]*\))+\)|\]: \{[{%][^`\n]*[^`\s]");
    for found in targets.find_iter(source) {
        let target = found.as_str();
        let is_template = target.contains("{{") || target.contains("{%");
        if is_template || target.contains(['.', '/', '\\']) && !target.contains(['"', '\'']) {
            let gaps = target.match_indices([' ', '|']).filter(|&(at, _)| at >= "]: ".len());
            gaps.for_each(|(at, _)| overwrite(copy, found.start() + at, "x"));
        }
    }
}

fn bolden(source: &str, copy: &mut String) {
    for found in regex!(r"\*\*[^*\n]+\*\*").find_iter(source) {
        let (start, end) = (found.start() + 2, found.end() - 2);
        let last = source.floor_char_boundary(end - 1);
        for (at, touches_letter) in [
            (start, source[..found.start()].ends_with(char::is_alphanumeric)),
            (last, source[found.end()..].starts_with(char::is_alphanumeric)),
        ] {
            if touches_letter && source[at..].starts_with(|c| PUNCTUATION.contains(c)) {
                overwrite(copy, at, "x");
            }
        }
    }
}

/// Fills up the last character that `ascii` covers, so that the length stays.
fn overwrite(copy: &mut String, start: usize, ascii: &str) {
    let length = copy.ceil_char_boundary(start + ascii.len()) - start;
    copy.replace_range(start..start + length, &format!("{ascii:x<length$}"));
}
