//! A scanned line, and what can be read off the punctuation between its tokens.

use std::ops::Range;

use super::scan::{Kind, Token};
use super::words::{self, Section};

const MARK: &str = "<*>";
/// Variables in a row beyond these are shown as part of the last.
const VARIABLES_SHOWN: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Line {
    pub text: String,
    pub tokens: Vec<Token>,
}

impl Line {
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
        self.word(at).is_some_and(|word| words::is(word, section))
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
        let gap = self.gap_after(at);
        ["=", " = ", "\":", "':", "\"=>"].iter().any(|sign| gap.starts_with(sign))
    }

    /// The key that a token is the value of.
    pub fn key_of(&self, at: usize) -> Option<&str> {
        let gap = self.gap_before(at);
        let is_empty = gap.starts_with("= ") || gap.contains([',', ';', '{']);
        self.word_before(at).filter(|_| self.is_key(at - 1) && !is_empty && !self.is_key(at))
    }

    /// The tokens of the quotation that a token opens.
    pub fn quotation(&self, at: usize) -> Option<Range<usize>> {
        let opening = self.gap_before(at);
        let quote = opening.chars().next_back().filter(|last| matches!(last, '"' | '\'' | '“'))?;
        let closing = if quote == '“' { '”' } else { quote };
        let is_apostrophe = opening.len() == 1 && at > 0;
        let last = (at..self.tokens.len()).find(|&last| self.gap_after(last).contains(closing))?;
        (!is_apostrophe).then_some(at..last + 1)
    }

    pub fn mask(&mut self, span: Range<usize>) {
        self.tokens[span].iter_mut().for_each(|token| token.kind = Kind::Variable);
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        (0..self.tokens.len()).filter_map(|at| self.word(at))
    }

    /// The text with a mark for each run of variables, and single spaces.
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
        template.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}
