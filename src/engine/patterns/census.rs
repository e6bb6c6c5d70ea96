//! Which words occur only once. No two lines have such a word in common, and knowing that spares a log without
//! patterns most of the comparing.

use super::line::Line;
use super::scan::hash_of;

pub struct Census(Vec<u8>);

impl Census {
    /// Words that share a counter only lose the short cut.
    const COUNTERS_PER_TOKEN: usize = 4;

    pub fn of<'a>(lines: impl Iterator<Item = &'a Line> + Clone) -> Self {
        let tokens: usize = lines.clone().map(|line| line.tokens.len()).sum();
        let mut census = Self(vec![0; (tokens * Self::COUNTERS_PER_TOKEN).next_power_of_two()]);
        for word in lines.flat_map(Line::words) {
            let counter = census.counter(word);
            census.0[counter] = census.0[counter].saturating_add(1);
        }
        census
    }

    fn counter(&self, word: &str) -> usize {
        hash_of(word.as_bytes()) as usize & (self.0.len() - 1)
    }

    pub fn is_lone(&self, word: Option<&str>) -> bool {
        word.is_some_and(|word| self.0[self.counter(word)] == 1)
    }
}
