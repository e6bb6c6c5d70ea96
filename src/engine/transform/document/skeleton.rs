//! The last guard for Markdown, whose meaning depends on context: parse the result, and compare all that
//! is not text with the source.

use std::fmt::{self, Write};
use std::hash::Hasher;
use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};
use rustc_hash::FxHasher;

use super::{dialect, markdown};

/// A digest of the markup in and beside each of `segments`. Order does not count, since words may move.
pub(super) fn digests(text: &str, segments: &[Range<usize>]) -> Vec<u64> {
    let mut digests = vec![0u64; segments.len()];
    // `***a***` has the same parts as `**a *b* c**`, nested the other way round.
    let mut open_strong = 0;
    for (event, range) in markdown::events(&dialect::as_commonmark(text)) {
        match event {
            Event::Start(Tag::Strong) => open_strong += 1,
            Event::End(TagEnd::Strong) => open_strong -= 1,
            _ => {}
        }
        let nearest = match event {
            Event::Text(_) | Event::SoftBreak | Event::Html(_) => continue,
            Event::End(_) => segments.partition_point(|segment| segment.start < range.end).saturating_sub(1),
            _ => segments.partition_point(|segment| segment.end <= range.start).min(segments.len() - 1),
        };
        let mut digest = Digest::default();
        let _ = match event {
            Event::Start(Tag::Link { link_type, dest_url, title, .. }) => {
                write!(digest, "{} {dest_url} {title}", link_type == LinkType::Inline)
            }
            Event::Code(code) | Event::InlineMath(code) => write!(digest, "`{code}"),
            Event::Start(Tag::Emphasis) => write!(digest, "*{open_strong}"),
            Event::InlineHtml(html) => write!(digest, "{html}"),
            event => write!(digest, "{event:?}"),
        };
        digests[nearest] = digests[nearest].wrapping_add(digest.0.finish());
    }
    digests
}

#[derive(Default)]
struct Digest(FxHasher);

impl Write for Digest {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
