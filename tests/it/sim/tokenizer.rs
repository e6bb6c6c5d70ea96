//! A tokenizer whose counts a test can work out by hand.

/// Up to this many ASCII characters make a token; any other character is a token of its own.
#[derive(Clone, Copy)]
pub(super) struct Tokenizer(pub usize);

impl Tokenizer {
    pub const DEFAULT: Self = Self(4);

    pub fn split(self, mut text: &str) -> impl Iterator<Item = &str> {
        std::iter::from_fn(move || {
            let first = text.chars().next()?.len_utf8();
            let ascii = text.bytes().take(self.0).take_while(u8::is_ascii).count();
            let token;
            (token, text) = text.split_at(ascii.max(first));
            Some(token)
        })
    }

    pub fn count(self, text: &str) -> usize {
        self.split(text).count()
    }
}

/// The tokens in a text, at the default four ASCII characters a token.
pub fn tokens(text: &str) -> usize {
    Tokenizer::DEFAULT.count(text)
}
