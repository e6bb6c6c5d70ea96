//! A scanned line, and what can be read off the punctuation between its tokens.

use std::ops::Range;

use super::scan::{Kind, Token};
use super::words::{self, Section, Sections};

const MARK: &str = "<*>";
/// Variables in a row beyond these are shown as part of the last.
const VARIABLES_SHOWN: usize = 8;
/// In tokens. Without a limit, a line of quotes that never close takes quadratic time.
const LONGEST_QUOTATION: usize = 48;

#[derive(Debug, Clone, Default)]
pub struct Line {
    pub text: String,
    pub tokens: Vec<Token>,
    /// Whether some word says what happened, so that the other fields are details.
    pub has_message: bool,
}

impl Line {
    /// Becomes another line, keeping its memory.
    pub fn replace(&mut self, text: &str, tokens: &[Token]) {
        text.clone_into(&mut self.text);
        tokens.clone_into(&mut self.tokens);
        self.look_up_words();
    }

    pub fn look_up_words(&mut self) {
        for token in self.tokens.iter_mut().filter(|token| !token.is_variable()) {
            token.sections = words::leading_sections(&self.text[token.start.into()..], token.range().len());
        }
    }

    /// The text of a token, or nothing past the end.
    pub fn text_of(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &self.text[token.range()])
    }

    /// The text of a token that is not a variable.
    pub fn word(&self, at: usize) -> Option<&str> {
        self.tokens.get(at).filter(|token| !token.is_variable()).map(|token| &self.text[token.range()])
    }

    pub fn word_before(&self, at: usize) -> Option<&str> {
        self.word(at.checked_sub(1)?)
    }

    pub fn is(&self, at: usize, section: Section) -> bool {
        self.sections(at).has(section)
    }

    /// Those of a word. A variable has none.
    pub fn sections(&self, at: usize) -> Sections {
        self.tokens
            .get(at)
            .filter(|token| !token.is_variable())
            .map_or_else(Sections::default, |token| token.sections)
    }

    pub fn is_variable(&self, at: usize) -> bool {
        self.tokens.get(at).is_some_and(|token| token.is_variable())
    }

    /// The punctuation and spaces before a token, or after the last one.
    pub fn gap_before(&self, at: usize) -> &str {
        let start =
            at.checked_sub(1).and_then(|last| self.tokens.get(last)).map_or(0, |token| token.end.into());
        &self.text[start..self.tokens.get(at).map_or(self.text.len(), |token| token.start.into())]
    }

    pub fn gap_after(&self, at: usize) -> &str {
        self.gap_before(at + 1)
    }

    /// Whether a token is the key in `key=value` or `"key": value`.
    pub fn is_key(&self, at: usize) -> bool {
        match self.tokens.get(at).map_or(&[][..], |token| &self.text.as_bytes()[token.end.into()..]) {
            [b'=', ..] | [b' ', b'=', b' ', ..] | [b'"', b'=', b'>', ..] => true,
            // In `open "notes": denied` the quotes are part of a sentence.
            [b'"' | b'\'', b':', ..] => !matches!(self.gap_before(at), " \"" | " '"),
            _ => false,
        }
    }

    /// The key that a token is the value of.
    pub fn key_of(&self, at: usize) -> Option<&str> {
        let is_empty = |gap: &str| gap.starts_with("= ") || gap.contains([',', ';', '{']);
        let is_value = at > 0 && self.is_key(at - 1) && !is_empty(self.gap_before(at)) && !self.is_key(at);
        is_value.then(|| self.word_before(at)).flatten()
    }

    /// The tokens of the quotation that a token opens.
    pub fn quotation(&self, at: usize) -> Option<Range<usize>> {
        let opening = self.gap_before(at);
        let closing = match opening.chars().next_back()? {
            quote @ ('"' | '\'' | '`') => quote,
            '“' => '”',
            '‘' => '’',
            '「' => '」',
            '《' => '》',
            _ => return None,
        };
        let is_apostrophe = opening.len() == 1 && at > 0;
        let last = (at..self.tokens.len())
            .take(LONGEST_QUOTATION)
            .find(|&last| self.gap_after(last).contains(closing))?;
        (!is_apostrophe).then_some(at..last + 1)
    }

    pub fn mask(&mut self, span: Range<usize>) {
        self.tokens[span].iter_mut().for_each(|token| token.kind = Kind::Variable);
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        (0..self.tokens.len()).filter_map(|at| self.word(at))
    }

    pub fn has_trouble(&self) -> bool {
        // A plain word has been looked up already.
        let is_compound = |word: &str| !word.bytes().all(|byte| byte.is_ascii_lowercase());
        (0..self.tokens.len()).any(|at| self.is(at, Section::Trouble))
            || self.words().any(|word| is_compound(word) && words::is_trouble(word))
    }

    /// The text with a mark for each run of variables, single spaces, and no control character.
    pub fn template(&self) -> String {
        let mut template = String::new();
        let mut run = 0;
        for at in 0..self.tokens.len() {
            let gap = self.gap_before(at);
            if let Some(word) = self.word(at) {
                template.extend([gap, word]);
                run = 0;
            } else if run == 0 || (run < VARIABLES_SHOWN && gap.contains(|mark| "()[]{}\"'|".contains(mark)))
            {
                template.extend([gap, MARK]);
                run += 1;
            }
        }
        template.push_str(self.gap_before(self.tokens.len()));
        let pieces = template.split(|between: char| between.is_whitespace() || between.is_control());
        pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(" ")
    }
}
