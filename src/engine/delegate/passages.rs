//! Picks the passages that bear on some questions (Okapi BM25), in one pass and bounded memory.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::material::{self, Line, Material};
use super::words;
use crate::engine::guard::secrets;

const PASSAGE_BYTES: usize = 600;
/// Candidates kept for each question. The rest go whenever eight times as many have gathered.
const KEPT: usize = 512;
/// BM25's customary constants: how soon repeats stop counting, and how much length is held against a passage.
const K1: f64 = 1.2;
const B: f64 = 0.75;

struct Passage {
    lines: Vec<Line>,
    length: u32,
    /// How often each term of the questions occurs.
    counts: Vec<u32>,
}

pub struct Picker {
    /// Each term of the questions, with the number of passages that have it.
    terms: IndexMap<String, u64, FxBuildHasher>,
    /// Each question, as indexes into `terms`.
    questions: Vec<Vec<usize>>,
    /// Not masked yet, since few of them will be chosen.
    open: Vec<Line>,
    file: Arc<str>,
    open_bytes: usize,
    candidates: Vec<Passage>,
    passages: u64,
    length: u64,
}

impl Picker {
    pub fn new(questions: &[String]) -> Self {
        let mut terms = IndexMap::default();
        let mut index = |stem| terms.insert_full(stem, 0).0;
        let questions =
            questions.iter().map(|text| words::stems(text).into_iter().map(&mut index).collect()).collect();
        Self {
            terms,
            questions,
            open: Vec::new(),
            file: "".into(),
            open_bytes: 0,
            candidates: Vec::new(),
            passages: 0,
            length: 0,
        }
    }

    pub fn push(&mut self, file: &str, line: u64, text: &str) {
        if *self.file != *file {
            self.file = file.into();
        }
        if text.len() > PASSAGE_BYTES {
            // It is masked first, as a cut may part a secret from its name.
            let masked = secrets::mask(text);
            self.open.extend(material::pieces(&masked).map(|piece| Line {
                file: self.file.clone(),
                line,
                text: piece.into(),
            }));
        } else {
            self.open.push(Line { file: self.file.clone(), line, text: text.trim_end().into() });
        }
        self.open_bytes += text.len();
        if self.open_bytes >= PASSAGE_BYTES {
            self.close();
        }
    }

    /// The best passages of each question in turn, up to a total `weight` of `limit`, in their first order.
    pub fn finish(mut self, mut limit: usize, weight: impl Fn(&Line) -> usize) -> Material {
        self.close();
        let mut chosen = self.best();
        chosen.retain(|&index| {
            let left = limit.checked_sub(self.candidates[index].lines.iter().map(&weight).sum());
            limit = left.unwrap_or(limit);
            left.is_some()
        });
        self.keep(&chosen);
        let lines = self.candidates.into_iter().flat_map(|passage| passage.lines);
        lines.map(|line| Line { text: secrets::mask(&line.text).into(), ..line }).collect()
    }

    fn close(&mut self) {
        self.open_bytes = 0;
        let mut open = std::mem::take(&mut self.open).into_iter();
        // Only the pieces of a huge line weigh enough to be parted.
        let parts = material::chunks(open.as_slice(), usize::MAX, 3 * PASSAGE_BYTES, |line| line.text.len());
        for size in parts.into_iter().map(<[_]>::len).collect::<Vec<_>>() {
            let lines: Vec<_> = open.by_ref().take(size).collect();
            let (mut length, mut counts) = (0, vec![0; self.terms.len()]);
            for line in &lines {
                words::each_stem(&line.text.to_lowercase(), |stem| {
                    length += 1;
                    if let Some(term) = self.terms.get_index_of(stem) {
                        counts[term] += 1;
                    }
                });
            }
            self.passages += 1;
            self.length += u64::from(length);
            self.terms
                .values_mut()
                .zip(&counts)
                .for_each(|(holders, &count)| *holders += u64::from(count > 0));
            if counts.iter().any(|&count| count > 0) {
                self.candidates.push(Passage { lines, length, counts });
            }
        }
        if self.candidates.len() > 8 * KEPT {
            let mut best = self.best();
            best.truncate(4 * KEPT);
            self.keep(&best);
        }
    }

    /// Indexes of candidates: the best for each question, then the second best for each, and so on.
    fn best(&self) -> IndexSet<usize> {
        let rank = |terms: &Vec<usize>| {
            let scores = self.candidates.iter().map(|passage| self.score(passage, terms)).enumerate();
            let mut ranking: Vec<_> = scores.filter(|&(_, score)| score > 0.0).collect();
            ranking.sort_by(|a, b| b.1.total_cmp(&a.1));
            ranking
        };
        let rankings: Vec<_> = self.questions.iter().map(rank).collect();
        (0..KEPT)
            .flat_map(|rank| rankings.iter().filter_map(move |ranking| Some(ranking.get(rank)?.0)))
            .collect()
    }

    fn keep(&mut self, indexes: &IndexSet<usize>) {
        let mut all = 0..;
        self.candidates.retain(|_| all.next().is_some_and(|index| indexes.contains(&index)));
    }

    fn score(&self, passage: &Passage, terms: &[usize]) -> f64 {
        let relative_length = f64::from(passage.length) * self.passages as f64 / self.length as f64;
        let score = |&term: &usize| {
            let (count, holders) = (f64::from(passage.counts[term]), self.terms[term] as f64);
            let rarity = ((self.passages as f64 - holders + 0.5) / (holders + 0.5)).ln_1p();
            rarity * count * (K1 + 1.0) / (count + K1 * (1.0 - B + B * relative_length))
        };
        terms.iter().map(score).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_question_gets_its_passage_from_among_thousands() {
        let mut picker = Picker::new(&["Which port does the pooler use?".into(), "备份保留多久？".into()]);
        for number in 1..=60_000 {
            let text = match number {
                77 => "the pooler listens on port 6432",
                59_000 => "备份保留三十天",
                _ => "the scheduler does the usual round and finds nothing to use",
            };
            picker.push("notes", number, text);
        }
        let picked = picker.finish(1_500, |line| line.text.len());
        let numbers: Vec<_> = picked.lines().iter().map(|line| line.line).collect();
        assert!(numbers.contains(&77) && numbers.contains(&59_000) && numbers.len() < 30, "{numbers:?}");
        assert!(numbers.is_sorted());
    }
}
