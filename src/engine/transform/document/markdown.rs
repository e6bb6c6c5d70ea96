//! Finds the prose in Markdown.

use std::ops::Range;

use anyhow::Result;
use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::builder::Builder;
use super::html::{self, Flow};
use super::piece::Kind;
use super::render::{Place, Syntax};
use super::{dialect, directive, limits};

/// `source` comes from [`dialect::as_commonmark`].
pub(super) fn events(source: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_HEADING_ATTRIBUTES
        | Options::ENABLE_MATH
        | Options::ENABLE_GFM;
    // The parser's own front matter would also be any section between two `---` rules.
    let body = directive::front_matter_length(source);
    // Rustdoc and site generators supply the targets of [`Name`] and `[words][label]`, so those are links too.
    let elsewhere = move |link: BrokenLink<'_>| {
        let is_code = link.link_type == LinkType::Shortcut
            && link.reference.starts_with('`')
            && link.reference.ends_with('`');
        // A guess must not take the place of a real link: `[1][words](target)`, `[see a[0][1]](target)`.
        let after = &source[body + link.span.end..];
        let hides_link = after.starts_with('(') || after.matches(['[', ']']).next() == Some("]");
        (is_code || link.link_type == LinkType::Reference && !hides_link).then(|| ("".into(), "".into()))
    };
    Parser::new_with_broken_link_callback(&source[body..], options, Some(elsewhere))
        .into_offset_iter()
        .map(move |(event, range)| (event, body + range.start..body + range.end))
}

pub(super) fn segment(out: &mut Builder) -> Result<()> {
    limits::check_markdown(out.source)?;
    let parsed = &dialect::as_commonmark(out.source);
    let mut events = events(parsed);
    let mut walker = Walker {
        out,
        parsed,
        flow: Flow::default(),
        around: Flow::default(),
        closers: Vec::new(),
        done: 0,
        quotes: 0,
        directive_end: 0,
        line_has_directive: false,
    };
    while let Some((event, range)) = events.next() {
        if walker.visit(event, range) == Visit::SkipContent {
            let mut depth = 1;
            while depth > 0 {
                match events.next() {
                    Some((Event::Start(_), _)) => depth += 1,
                    Some((Event::End(_), _)) | None => depth -= 1,
                    Some(_) => {}
                }
            }
        }
    }
    Ok(())
}

#[derive(PartialEq)]
enum Visit {
    Continue,
    SkipContent,
}

struct Walker<'a, 'b> {
    out: &'b mut Builder<'a>,
    /// The copy of the source that the parser reads.
    parsed: &'b str,
    /// The tags inside this block.
    flow: Flow,
    /// The tags of the HTML blocks so far.
    around: Flow,
    /// For each open link or emphasis: where it ends, and what closes it once its words have changed.
    closers: Vec<(usize, Option<String>)>,
    /// The end of the last piece.
    done: usize,
    quotes: usize,
    /// The end of the last text that belongs to a site generator.
    directive_end: usize,
    /// The words after it are then a title, which must not run into the next line.
    line_has_directive: bool,
}

impl Walker<'_, '_> {
    fn visit(&mut self, event: Event, range: Range<usize>) -> Visit {
        let source = self.out.source;
        match event {
            Event::Start(tag) => return self.start(tag, range),
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link) => {
                self.close(range)
            }
            Event::End(tag) => {
                self.quotes -= usize::from(matches!(tag, TagEnd::BlockQuote(_)));
                self.block(Place::Paragraph);
            }
            Event::Text(text) => self.text(&text, range),
            Event::Code(_) | Event::InlineMath(_) | Event::FootnoteReference(_) => {
                self.push(range, Kind::Atom)
            }
            Event::InlineHtml(_) => {
                self.done = range.end;
                match html::tags(source, range.clone()).next() {
                    _ if !self.around.in_prose() => self.around.pass(source, range),
                    Some(mut tag) if range.start >= self.directive_end => {
                        tag.range = range;
                        self.flow.tag(tag, self.out);
                    }
                    _ => self.out.boundary(),
                }
            }
            Event::SoftBreak if range.start > self.directive_end && !self.line_has_directive => {
                self.push(range, Kind::Space)
            }
            Event::Rule => {
                self.pass_directive(range.start);
                self.done = range.end;
                self.out.boundary();
            }
            Event::SoftBreak
            | Event::HardBreak
            | Event::DisplayMath(_)
            | Event::Html(_)
            | Event::TaskListMarker(_) => {
                self.line_has_directive = false;
                self.done = range.end;
                self.out.boundary();
            }
        }
        Visit::Continue
    }

    fn start(&mut self, tag: Tag, range: Range<usize>) -> Visit {
        let source = self.out.source;
        match tag {
            Tag::Emphasis => self.open(range, 1, None),
            Tag::Strong => self.open(range, 2, None),
            Tag::Strikethrough => {
                self.open(range.clone(), 1 + usize::from(source[range].starts_with("~~")), None)
            }
            Tag::Link { link_type: LinkType::Autolink | LinkType::Email, .. } => {
                self.push(range, Kind::Atom);
                return Visit::SkipContent;
            }
            Tag::Link { link_type, id, .. } => {
                // `[guide]` finds its target by its words, so with other words it becomes `[指南][guide]`.
                let by_words = matches!(link_type, LinkType::Shortcut | LinkType::Collapsed);
                self.open(whole_link(source, range, link_type), 1, by_words.then(|| format!("][{id}]")));
            }
            Tag::Image { link_type, .. } => {
                self.push(whole_link(source, range, link_type), Kind::Silent);
                return Visit::SkipContent;
            }
            Tag::CodeBlock(_) | Tag::HtmlBlock => {
                self.block(Place::Paragraph);
                // Inside a quotation, the `>` of each line would be taken for HTML.
                if tag == Tag::HtmlBlock && self.quotes == 0 && range.start >= self.directive_end {
                    html::segment(range, &mut self.around, self.out);
                    self.block(Place::Paragraph);
                } else {
                    self.around.pass(source, range);
                }
                return Visit::SkipContent;
            }
            Tag::Heading { .. } if source[range.clone()].starts_with('#') => self.block(Place::Heading),
            Tag::Item => {
                self.block(Place::Paragraph);
                // The item may stand in for an admonition or a component.
                self.pass_directive(range.end - source[range.clone()].trim_start().len());
            }
            Tag::TableCell => self.block(Place::Cell),
            _ => {
                self.quotes += usize::from(matches!(tag, Tag::BlockQuote(_)));
                self.block(Place::Paragraph);
            }
        }
        Visit::Continue
    }

    fn block(&mut self, place: Place) {
        self.out.boundary();
        self.out.syntax = Syntax::Markdown(place);
        self.flow = Flow::default();
        self.line_has_directive = false;
    }

    fn push(&mut self, range: Range<usize>, kind: Kind) {
        self.done = range.end;
        if self.flow.in_prose() && self.around.in_prose() && range.start >= self.directive_end {
            self.out.push(range, kind);
        }
    }

    fn open(&mut self, range: Range<usize>, length: usize, rewritten: Option<String>) {
        let opener = range.start..range.start + length;
        self.closers.push((range.end, rewritten));
        self.push(opener.clone(), Kind::Open(self.out.source[opener].into()));
    }

    fn close(&mut self, range: Range<usize>) {
        let source = self.out.source;
        let Some((end, rewritten)) = self.closers.pop() else { return };
        let delimiter = char::from(source.as_bytes()[range.start]);
        let inner_end = self.done.min(end);
        let closer = if delimiter == '[' { ']' } else { delimiter };
        let start = source[inner_end..end].find(closer).map_or(inner_end, |at| inner_end + at);
        let name = if delimiter == '[' { "[" } else { &source[start..end] };
        self.push(start..end, Kind::Close { name: name.into(), rewritten });
    }

    fn pass_directive(&mut self, start: usize) {
        if start >= self.directive_end
            && let Some(end) = directive::end(self.out.source, start)
        {
            self.out.boundary();
            if let Some(title) = directive::title(self.out.source, start..end) {
                self.push(title, Kind::Text);
                self.out.boundary();
            }
            (self.directive_end, self.line_has_directive) = (end, true);
        }
    }

    fn text(&mut self, text: &str, range: Range<usize>) {
        let source = self.out.source;
        let is_escaped = range.start > self.done && source[..range.start].ends_with('\\');
        self.pass_directive(range.start - usize::from(is_escaped));
        if self.parsed[range.clone()] != *text {
            self.push(range, Kind::Decoded(text.into()));
        } else if is_escaped && text.starts_with(|c: char| c.is_ascii_punctuation()) {
            self.push(range.start - 1..range.start + 1, Kind::Decoded(text[..1].into()));
            self.push(range.start + 1..range.end, Kind::Text);
        } else if range.contains(&self.directive_end) {
            self.push(self.directive_end..range.end, Kind::Text);
        } else {
            self.push(range, Kind::Text);
        }
    }
}

/// The parser's range for `[label][]` leaves the last two brackets out.
fn whole_link(source: &str, range: Range<usize>, link_type: LinkType) -> Range<usize> {
    let is_short = link_type == LinkType::Collapsed && !source[range.clone()].ends_with("[]");
    range.start..range.end + if is_short { 2 } else { 0 }
}
