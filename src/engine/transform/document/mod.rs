//! Takes the prose out of a document and splices new prose in, leaving every other byte as it was.

mod anchors;
mod builder;
mod dialect;
mod directive;
mod html;
mod limits;
mod markdown;
mod piece;
pub mod placeholder;
mod plain;
mod render;
mod skeleton;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use anchors::Fragments;
use builder::Builder;
pub use dialect::as_commonmark;
pub use html::visible_text;
pub use piece::has_active_text;
pub use render::markdown_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Markdown,
    Html,
    Text,
}

impl Format {
    /// The format that a file's extension names, if it names one.
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "md" | "mdx" | "markdown" | "mdown" | "mkd" => Some(Self::Markdown),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "txt" | "text" => Some(Self::Text),
            _ => None,
        }
    }
}

/// A paragraph, heading, cell or the like.
#[derive(Clone, Debug)]
pub struct Segment {
    /// What the model sees: one line of prose with placeholders.
    pub text: String,
    range: Range<usize>,
    atoms: Vec<render::Mark>,
    pairs: Vec<render::Mark>,
    /// Markup at the end of `range` that has to change along with the words.
    tail: String,
    syntax: render::Syntax,
}

#[derive(Debug)]
pub struct Document {
    source: String,
    format: Format,
    /// The file ends its lines with CR alone, which the Markdown parser does not know; `source` has LF there.
    has_bare_cr: bool,
    segments: Vec<Segment>,
}

#[derive(Debug)]
pub struct Spliced {
    pub text: String,
    /// The segments that stay as they were because their answer would have changed the markup.
    pub rejected: Vec<usize>,
}

/// Each round of the structure check parses the whole document, so their number is bounded.
const MAX_REPAIR_ROUNDS: usize = 16;

impl Document {
    /// `secrets` are sorted byte ranges of `source` that no segment may show. No segment is much longer
    /// than `max_segment_bytes`. Fails only if the document has too many parts.
    pub fn parse(
        source: String,
        format: Format,
        secrets: &[Range<usize>],
        max_segment_bytes: usize,
    ) -> Result<Self> {
        let has_bare_cr = crate::store::text::has_bare_cr(&source);
        let source = if has_bare_cr { source.replace('\r', "\n") } else { source };
        let mut builder = Builder::new(&source, secrets, max_segment_bytes);
        match format {
            Format::Markdown => markdown::segment(&mut builder)?,
            Format::Html => html::segment(0..source.len(), &mut html::Flow::default(), &mut builder),
            Format::Text => plain::segment(&mut builder),
        }
        let segments = builder.finish()?;
        Ok(Self { source, format, has_bare_cr, segments })
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Adds the places on other pages that this one links to.
    pub fn add_outgoing_links(&self, fragments: &mut Fragments) {
        if self.format == Format::Markdown {
            fragments.add_outgoing(&self.source);
        }
    }

    /// The line on which each segment begins, counted from 1.
    pub fn lines(&self) -> Vec<usize> {
        let (mut line, mut done) = (1, 0);
        let lines = self.segments.iter().map(|segment| {
            line += memchr::memchr_iter(b'\n', &self.source.as_bytes()[done..segment.range.start]).count();
            done = segment.range.start;
            line
        });
        lines.collect()
    }

    /// The document with each segment replaced by its answer. A segment without one stays as it was.
    /// Its own links to its headings keep working, and so do `incoming` ones.
    pub fn splice<'a>(&self, incoming: &Fragments, answer: impl Fn(&Segment) -> Option<&'a str>) -> Spliced {
        let mut rejected = Vec::new();
        let mut edits = Vec::with_capacity(self.segments.len());
        for (index, segment) in self.segments.iter().enumerate() {
            edits.push(match answer(segment).filter(|answer| *answer != segment.text) {
                Some(answer)
                    if !answer.trim().is_empty() && placeholder::same_markup(&segment.text, answer) =>
                {
                    Some(render::render(segment, answer))
                }
                Some(_) => {
                    rejected.push(index);
                    None
                }
                None => None,
            });
        }
        let text = if self.format == Format::Markdown && edits.iter().any(Option::is_some) {
            self.withdraw_damage(&mut edits, &mut rejected);
            anchors::restore(&self.source, self.apply(&edits).0, incoming)
        } else {
            self.apply(&edits).0
        };
        rejected.sort_unstable();
        Spliced { text: if self.has_bare_cr { text.replace('\n', "\r") } else { text }, rejected }
    }

    fn withdraw_damage(&self, edits: &mut [Option<String>], rejected: &mut Vec<usize>) {
        let ranges: Vec<_> = self.segments.iter().map(|segment| segment.range.clone()).collect();
        let expected = skeleton::digests(&self.source, &ranges);
        for round in 1..=MAX_REPAIR_ROUNDS {
            let (text, ranges) = self.apply(edits);
            let found = skeleton::digests(&text, &ranges);
            let damaged: Vec<_> = (0..edits.len()).filter(|&index| found[index] != expected[index]).collect();
            if damaged.is_empty() {
                return;
            }
            // Damage beside unchanged text comes from an edit nearby: look further with each round.
            let own_fault = damaged.iter().any(|&index| edits[index].is_some());
            let reach = if own_fault { 0 } else { round };
            for index in damaged {
                let nearby = index.saturating_sub(reach)..edits.len().min(index + reach + 1);
                rejected.extend(nearby.filter(|&index| edits[index].take().is_some()));
            }
        }
        rejected.extend((0..edits.len()).filter(|&index| edits[index].take().is_some()));
    }

    /// The new text, and where each segment lies in it.
    fn apply(&self, edits: &[Option<String>]) -> (String, Vec<Range<usize>>) {
        let mut text = String::with_capacity(self.source.len() + self.source.len() / 4);
        let mut ranges = Vec::with_capacity(edits.len());
        let mut done = 0;
        for (segment, edit) in self.segments.iter().zip(edits) {
            text.push_str(&self.source[done..segment.range.start]);
            // Chinese has no space where a long paragraph was cut, and its translation may need one.
            let follows_cut = done == segment.range.start && self.source[..done].ends_with(is_wide);
            let is_spaced = |c: char| !is_wide(c);
            if follows_cut
                && text.ends_with(is_spaced)
                && edit.as_ref().is_some_and(|edit| edit.starts_with(is_spaced))
            {
                text.push(' ');
            }
            let start = text.len();
            text.push_str(edit.as_deref().unwrap_or(&self.source[segment.range.clone()]));
            ranges.push(start..text.len());
            done = segment.range.end;
        }
        text.push_str(&self.source[done..]);
        (text, ranges)
    }
}

/// Chinese and Japanese characters: two columns wide, and written without spaces.
pub(super) fn is_wide(c: char) -> bool {
    matches!(c, '\u{2e80}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ff60}')
}

/// A length that is comparable between scripts.
pub(super) fn width(text: &str) -> usize {
    text.chars().map(|c| if is_wide(c) { 2 } else { 1 }).sum()
}
