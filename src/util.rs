//! Small functions that the standard library lacks. They know nothing of the product, so any folder may use them.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// For values that no panic can leave half changed, so that a poisoned lock is still good.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In either case of letters.
pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|wanted| found.eq_ignore_ascii_case(wanted)))
}

pub fn first_chars(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// The words of `text`, one space apart.
pub fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// In bytes.
pub fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// `1 file`, `2 files`
pub fn counted<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    format!("{number} {noun}{}", if number == N::from(1) { "" } else { "s" })
}

/// In order and apart: ranges that overlap or touch become one.
pub fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}

/// The largest size to which `sizes` can be capped so that they sum to at most `total`. `None` if they fit whole.
pub fn fair_share(sizes: impl IntoIterator<Item = usize>, mut total: usize) -> Option<usize> {
    let mut sizes = Vec::from_iter(sizes);
    sizes.sort_unstable();
    for (index, &size) in sizes.iter().enumerate() {
        let share = total / (sizes.len() - index);
        if size > share {
            return Some(share);
        }
        total -= size;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_touch_or_nest_become_one() {
        assert_eq!(merged(vec![9..10, 4..6, 0..4, 1..2]), [0..6, 9..10]);
    }

    #[test]
    fn what_a_small_item_leaves_goes_to_the_large_ones() {
        assert_eq!([30, 112].map(|total| fair_share([50, 2, 60], total)), [Some(14), None]);
    }
}
