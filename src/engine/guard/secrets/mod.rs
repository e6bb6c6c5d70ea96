//! Finds credentials in text, so that they reach neither a model nor a result.

mod lines;
mod rules;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;
use std::ops::Range;

pub use self::lines::LineMasker;
use crate::util::merged;

/// What stands in for a secret.
pub const MASK: &str = "[secret]";

/// The byte ranges of the secrets in `text`, in order and apart.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = rules::find(text);
    if text.contains('\n') {
        found.extend(lines::find(text));
    }
    merged(found)
}

/// `text` with each secret replaced by [`MASK`]. Line numbers stay as they were.
pub fn mask(text: &str) -> Cow<'_, str> {
    let secrets = find(text);
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for secret in secrets {
        masked.push_str(&text[copied..secret.start]);
        masked.push_str(MASK);
        masked.extend(text[secret.clone()].matches('\n'));
        copied = secret.end;
    }
    masked.push_str(&text[copied..]);
    Cow::Owned(masked)
}
