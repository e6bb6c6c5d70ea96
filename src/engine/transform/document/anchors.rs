//! Keeps `#usage` links working. A renderer makes a heading's anchor from its words, so a heading that has new
//! words, and that a link leads to, gets the old anchor as a tag.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use pulldown_cmark::{Event, Tag, TagEnd};
use regex::regex;

use super::{dialect, markdown};

/// The parts of links after `#`, by their [`letters`].
#[derive(Debug, Default)]
pub struct Fragments(HashMap<String, BTreeSet<String>>);

impl Fragments {
    fn add(&mut self, fragment: &str) {
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.contains(char::is_whitespace) {
            self.0.entry(letters(&fragment)).or_default().insert(fragment.into());
        }
    }

    /// Adds those of the links in `source` that lead to other pages of its site.
    pub(super) fn add_outgoing(&mut self, source: &str) {
        Outline::of(source).outgoing.iter().for_each(|fragment| self.add(fragment));
    }

    fn naming<'a>(&'a self, heading: &Heading) -> impl Iterator<Item = &'a String> + use<'a> {
        self.0.get(&letters(&heading.anchor)).into_iter().flatten()
    }
}

/// Renderers differ in what they do with spaces and punctuation, so links and headings are matched without those.
fn letters(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

struct Heading {
    /// Where its words begin.
    start: usize,
    /// As GitHub makes it. Empty if the heading has a `{#id}`.
    anchor: String,
}

#[derive(Default)]
struct Outline {
    headings: Vec<Heading>,
    /// Anchors that don't depend on words.
    ids: HashSet<String>,
    within: Fragments,
    outgoing: Vec<String>,
    /// How many headings so far had these words.
    repeats: HashMap<String, usize>,
}

impl Outline {
    fn of(source: &str) -> Self {
        let (copy, mut outline) = (dialect::as_commonmark(source), Self::default());
        let (mut words, mut images) = (None::<String>, 0);
        for (event, range) in markdown::events(&copy) {
            match event {
                Event::Start(Tag::Heading { id, .. }) => {
                    let text = &source[range.clone()];
                    let after_marks =
                        Some(text.trim_start_matches('#')).filter(|rest| rest.starts_with([' ', '\t']));
                    let start = range.end - after_marks.unwrap_or(text).trim_start_matches([' ', '\t']).len();
                    outline.headings.push(Heading { start, anchor: String::new() });
                    words = id.is_none().then(String::new);
                    outline.ids.extend(id.map(String::from));
                }
                Event::End(TagEnd::Heading(_)) => {
                    words.take().iter().for_each(|words| outline.name_last(words))
                }
                Event::Start(Tag::Image { .. }) => images += 1,
                Event::End(TagEnd::Image) => images -= 1,
                Event::Text(text) | Event::Code(text) | Event::InlineMath(text) if images == 0 => {
                    if let Some(words) = &mut words {
                        words.push_str(if copy[range.clone()] == *text { &source[range] } else { &text });
                    }
                }
                Event::Start(Tag::Link { dest_url, .. }) => outline.link(&dest_url),
                Event::Html(html) | Event::InlineHtml(html) => outline.attributes(&html),
                _ => {}
            }
        }
        outline
    }

    fn name_last(&mut self, words: &str) {
        let mut anchor = words.trim().to_lowercase().replace(' ', "-");
        anchor.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
        let repeats = self.repeats.entry(anchor.clone()).or_default();
        if *repeats > 0 {
            let _ = write!(anchor, "-{repeats}");
        }
        *repeats += 1;
        self.headings.last_mut().expect("a heading has begun").anchor = anchor;
    }

    fn link(&mut self, target: &str) {
        match target.split_once('#') {
            Some(("", fragment)) if !fragment.is_empty() => self.within.add(fragment),
            Some((page, fragment)) if !fragment.is_empty() && !page.contains("://") => {
                self.outgoing.push(fragment.into());
            }
            _ => {}
        }
    }

    fn attributes(&mut self, html: &str) {
        let attributes = regex!(r#"(?i-u:\s(href|id|name))=["']?([^"' >]+)"#);
        for (_, [name, value]) in attributes.captures_iter(html).map(|found| found.extract()) {
            if name.eq_ignore_ascii_case("href") {
                self.link(value);
            } else {
                self.ids.insert(value.into());
            }
        }
    }
}

/// `text`, which is `source` in other words, with the anchors that its own links and `incoming` ones need.
pub(super) fn restore(source: &str, text: String, incoming: &Fragments) -> String {
    let Outline { headings, ids, within, .. } = Outline::of(source);
    let needed = |heading: &Heading| -> BTreeSet<_> {
        within.naming(heading).chain(incoming.naming(heading)).filter(|id| !ids.contains(*id)).collect()
    };
    if headings.iter().all(|heading| needed(heading).is_empty()) {
        return text;
    }
    let (mut restored, mut done) = (String::with_capacity(text.len()), 0);
    for (old, new) in
        headings.iter().zip(Outline::of(&text).headings).filter(|(old, new)| old.anchor != new.anchor)
    {
        restored.push_str(&text[done..new.start]);
        done = new.start;
        for id in needed(old) {
            let _ = write!(restored, "<a id=\"{}\"></a>", html_escape::encode_double_quoted_attribute(id));
        }
    }
    restored + &text[done..]
}
