//! Writes a model's answer in the syntax of the place that it goes to, so that its words stay words.

use super::Segment;
use super::placeholder::{self, Placeholder, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Syntax {
    Plain,
    Html,
    Markdown(Place),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// May begin a line, where `#`, `-` or `1.` would begin a block.
    Paragraph,
    /// After `#`, where `#` and `{…}` at the end are not text.
    Heading,
    Cell,
}

/// The source behind a placeholder.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    pub open: String,
    pub close: String,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Markup,
    /// Markdown's `*`, `_` or `~`, which count only beside the right characters.
    Emphasis,
    /// Has no delimiters, so a letter beside it would become part of it.
    Literal,
}

/// `answer` must have the segment's placeholders.
pub(super) fn render(segment: &Segment, answer: &str) -> String {
    let mut writer = Writer::new(segment, answer);
    for token in placeholder::tokens(&one_line(answer)) {
        match token {
            Token::Words(words) => writer.words(words),
            Token::Mark(mark) => writer.mark(mark),
        }
    }
    writer.out + &segment.tail
}

/// What was written last, as far as it constrains what comes next.
#[derive(Clone, Copy)]
enum After {
    Words,
    /// An emphasis opened at this offset, and its first character is still to come.
    Opener(usize),
    /// A letter can't follow directly.
    Apart,
}

struct Writer<'a> {
    segment: &'a Segment,
    out: String,
    has_math: bool,
    after: After,
}

impl<'a> Writer<'a> {
    fn new(segment: &'a Segment, text: &str) -> Self {
        Self { segment, out: String::new(), has_math: text.matches('$').count() > 1, after: After::Words }
    }

    fn words(&mut self, mut words: &str) {
        if let After::Opener(at) = self.after {
            if words.starts_with(char::is_whitespace) {
                self.set_apart(at);
            }
            words = words.trim_start();
        }
        let text = match self.segment.syntax {
            Syntax::Plain => words.into(),
            Syntax::Html => html_escape::encode_text(words).replace('\u{a0}', "&nbsp;"),
            Syntax::Markdown(place) => self.escape_markdown(words, place),
        };
        self.write(&text);
    }

    fn mark(&mut self, placeholder: Placeholder) {
        let mark = match placeholder {
            Placeholder::Atom(number) => &self.segment.atoms[number - 1],
            Placeholder::Open(number) | Placeholder::Close(number) => &self.segment.pairs[number - 1],
        };
        match (placeholder, mark.role) {
            (Placeholder::Open(_), Role::Emphasis) => {
                if mark.open.starts_with('_') && self.out.ends_with(char::is_alphanumeric) {
                    self.write(" ");
                }
                let at = if let After::Opener(outer) = self.after { outer } else { self.out.len() };
                self.out.push_str(&mark.open);
                self.after = After::Opener(at);
            }
            (Placeholder::Close(_), Role::Emphasis) => {
                let spaces = self.out.split_off(self.out.trim_end().len());
                let apart = mark.close.starts_with('_') || !self.out.ends_with(char::is_alphanumeric);
                self.out.push_str(&mark.close);
                self.after = if apart { After::Apart } else { After::Words };
                self.write(&spaces);
            }
            (Placeholder::Close(_), _) => self.write(&mark.close),
            (_, Role::Literal)
                if self.segment.syntax != Syntax::Html && mark.open.contains(['/', '@', '.']) =>
            {
                self.write(&mark.open);
                self.after = After::Apart;
            }
            _ => {
                let makes_image = mark.open.starts_with('[') && self.out.ends_with('!');
                if makes_image && matches!(self.segment.syntax, Syntax::Markdown(_)) {
                    self.out.insert(self.out.len() - 1, '\\');
                }
                self.write(&mark.open);
            }
        }
    }

    /// Adds the space that CommonMark needs where punctuation is inside an emphasis and a letter outside,
    /// which is usual in Chinese.
    fn write(&mut self, text: &str) {
        let Some(first) = text.chars().next() else { return };
        match std::mem::replace(&mut self.after, After::Words) {
            After::Opener(at)
                if !first.is_alphanumeric() && self.out[..at].ends_with(char::is_alphanumeric) =>
            {
                self.set_apart(at);
            }
            After::Apart if first.is_alphanumeric() => self.out.push(' '),
            _ => {}
        }
        self.out.push_str(text);
    }

    fn set_apart(&mut self, at: usize) {
        if at > 0 && !self.out[..at].ends_with(char::is_whitespace) {
            self.out.insert(at, ' ');
            self.after = if let After::Opener(_) = self.after { After::Opener(at + 1) } else { self.after };
        }
    }

    fn escape_markdown(&self, words: &str, place: Place) -> String {
        let begins_line = self.out.is_empty() && place == Place::Paragraph;
        let digits = words.bytes().take_while(u8::is_ascii_digit).count();
        let mut out = String::with_capacity(words.len() + 8);
        for (at, c) in words.char_indices() {
            let (before, rest) = (&words[..at], &words[at + c.len_utf8()..]);
            let ends_word = rest.is_empty() || rest.starts_with(' ');
            let special = match c {
                '\\' | '`' | '*' | '[' | ']' | '<' | '~' | '|' => true,
                '_' => !(before.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric)),
                '&' => {
                    rest.starts_with(|c: char| c == '#' || c.is_ascii_alphanumeric()) && rest.contains(';')
                }
                '$' => self.has_math,
                '#' => {
                    (place == Place::Heading && rest.is_empty() && !before.ends_with(char::is_alphanumeric))
                        || (begins_line && at == 0)
                }
                '{' | '}' => place == Place::Heading,
                '>' | '-' | '+' | '=' => begins_line && at == 0,
                '.' | ')' => begins_line && at > 0 && at == digits && ends_word,
                '(' | ':' => at == 0 && self.out.ends_with(']') && (c == '(' || self.out.starts_with('[')),
                _ => false,
            };
            if special {
                out.push('\\');
            }
            out.push(c);
        }
        out
    }
}

/// `text` as one line that means nothing but itself in a Markdown paragraph, list or table.
pub fn markdown_text(text: &str) -> String {
    let (atoms, pairs, tail) = Default::default();
    let segment = Segment {
        text: String::new(),
        range: 0..0,
        atoms,
        pairs,
        tail,
        syntax: Syntax::Markdown(Place::Paragraph),
    };
    let mut writer = Writer::new(&segment, text);
    writer.words(&one_line(text));
    writer.out
}

fn one_line(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'), " ").trim().into()
}
