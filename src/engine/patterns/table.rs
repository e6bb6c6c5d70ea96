//! The patterns so far, in bounded memory.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::census::Census;
use super::entries::Entry;
use super::fold::{Contexts, mask_twins};
use super::line::Line;
use super::mask::mask_evident;
use super::scan::{Token, scan, signature};
use super::{EXAMPLE_BYTES, MAX_PATTERNS, Pattern, Patterns};
use crate::engine::input::Place;

/// Roughly the memory that the shapes may take, with what folding them needs.
const MAX_BYTES: usize = 40 << 20;
const BYTES_PER_TOKEN: usize = 40;
const MAX_SHORTCUTS: usize = 400_000;
/// Each round can expose another variable of a line.
const ROUNDS: usize = 6;
const OVERFLOW_TEMPLATES: [&str; 2] =
    ["(other lines, too varied to fold)", "(other errors and warnings, too varied to fold)"];

/// The entries that have the same words, once the known variables are masked.
struct Shape {
    /// Stays the same while shapes come and go.
    id: u32,
    line: Line,
    example: String,
    place: Place,
    lines: u64,
    entries: u64,
    is_trouble: bool,
}

impl Shape {
    fn bytes(&self) -> usize {
        self.line.text.len() + self.example.len() + self.line.tokens.len() * BYTES_PER_TOKEN
    }

    fn absorb(&mut self, other: &Shape, ledger: &mut Option<Ledger>) {
        self.lines += other.lines;
        self.entries += other.entries;
        if let Some(ledger) = ledger {
            ledger.merged_into[other.id as usize] = self.id;
        }
    }
}

/// Each line's shape, and what became of each shape.
#[derive(Default)]
struct Ledger {
    shape_of_line: Vec<u32>,
    merged_into: Vec<u32>,
}

#[derive(Default)]
pub struct Table {
    /// In order of appearance.
    shapes: Vec<Shape>,
    by_signature: FxHashMap<u64, u32>,
    /// From the signature of a line as scanned, which spares most lines the masking.
    shortcuts: FxHashMap<u64, u32>,
    contexts: Contexts,
    /// What there was no room for: calm lines, then troubled ones.
    overflow: [Option<Shape>; 2],
    bytes: usize,
    times_full: u32,
    next_fold: u32,
    ledger: Option<Ledger>,
    /// Kept from line to line for their memory.
    tokens: Vec<Token>,
    line: Line,
}

impl Table {
    pub fn assigning() -> Self {
        Self { ledger: Some(Ledger::default()), ..Self::default() }
    }

    pub fn add(&mut self, entry: &Entry) {
        let unescaped = super::json::unescape(&entry.text);
        let text = unescaped.as_deref().unwrap_or(&entry.text);
        scan(text, &mut self.tokens);
        let shortcut = signature(text, &self.tokens);
        let index = match self.shortcuts.get(&shortcut) {
            Some(&index) => index,
            None => self.find_or_create(text, entry, shortcut),
        };
        let shape = &mut self.shapes[index as usize];
        shape.lines += entry.lines;
        shape.entries += 1;
        if let Some(ledger) = &mut self.ledger {
            ledger.shape_of_line.extend(std::iter::repeat_n(shape.id, entry.lines as usize));
        }
    }

    fn find_or_create(&mut self, text: &str, entry: &Entry, shortcut: u64) -> u32 {
        if self.shapes.len() >= MAX_PATTERNS || self.bytes >= MAX_BYTES {
            self.make_room();
        }
        if self.shortcuts.len() >= MAX_SHORTCUTS {
            self.shortcuts.clear();
        }
        let line = &mut self.line;
        line.replace(text, &self.tokens);
        mask_evident(line);
        self.contexts.apply(line);
        let index = *self.by_signature.entry(signature(&line.text, &line.tokens)).or_insert_with(|| {
            let id = self.ledger.as_mut().map_or(0, |ledger| {
                ledger.merged_into.push(ledger.merged_into.len() as u32);
                ledger.merged_into.len() as u32 - 1
            });
            let example =
                &entry.text[..entry.text.floor_char_boundary(entry.first_line_bytes.min(EXAMPLE_BYTES))];
            let is_trouble = line.has_trouble();
            let shape = Shape {
                id,
                line: line.clone(),
                example: example.into(),
                place: entry.place,
                lines: 0,
                entries: 0,
                is_trouble,
            };
            self.bytes += shape.bytes();
            self.shapes.push(shape);
            self.shapes.len() as u32 - 1
        });
        self.shortcuts.insert(shortcut, index);
        index
    }

    /// Frees half of the table: by folding, and failing that by giving up on the rarest and calmest shapes.
    fn make_room(&mut self) {
        self.times_full += 1;
        // Folding a log that has no patterns again and again would take most of the time.
        if self.times_full >= self.next_fold {
            self.fold();
            let has_helped = self.shapes.len() < MAX_PATTERNS / 2
                && self.shapes.iter().map(Shape::bytes).sum::<usize>() < MAX_BYTES / 2;
            self.next_fold = if has_helped { 0 } else { self.times_full * 8 };
        }
        let mut by_worth: Vec<_> = (0..self.shapes.len()).collect();
        by_worth.sort_by_key(|&index| {
            let shape = &self.shapes[index];
            Reverse((shape.entries > 1, shape.is_trouble, shape.entries))
        });
        let mut is_kept = vec![false; self.shapes.len()];
        self.bytes = 0;
        for index in by_worth.into_iter().take(MAX_PATTERNS / 2) {
            if self.bytes < MAX_BYTES / 2 {
                self.bytes += self.shapes[index].bytes();
                is_kept[index] = true;
            }
        }
        let mut is_kept = is_kept.into_iter();
        for shape in self.shapes.extract_if(.., |_| is_kept.next() == Some(false)) {
            match &mut self.overflow[usize::from(shape.is_trouble)] {
                Some(overflow) => overflow.absorb(&shape, &mut self.ledger),
                vacant => *vacant = Some(shape),
            }
        }
        self.merge_equal();
    }

    fn fold(&mut self) {
        let census = Census::of(self.shapes.iter().map(|shape| &shape.line));
        for _ in 0..ROUNDS {
            let before = self.shapes.len();
            let learned = self.contexts.learn(self.shapes.iter().map(|shape| &shape.line), &census);
            if learned {
                self.shapes.iter_mut().for_each(|shape| self.contexts.apply(&mut shape.line));
                self.merge_equal();
            }
            let mut lines: Vec<_> = self.shapes.iter_mut().map(|shape| &mut shape.line).collect();
            let masked = mask_twins(&mut lines, &census);
            if masked {
                self.merge_equal();
            }
            // A log without patterns always has a little more to learn, and each round of it is slow.
            let is_futile = self.shapes.len() > MAX_PATTERNS / 4 && self.shapes.len() > before - before / 10;
            if is_futile || !(learned || masked) {
                break;
            }
        }
    }

    /// Merges each shape into the first with the same words, and indexes the rest anew.
    fn merge_equal(&mut self) {
        self.shortcuts.clear();
        self.by_signature.clear();
        let room = Vec::with_capacity(self.shapes.len());
        for shape in std::mem::replace(&mut self.shapes, room) {
            let next = self.shapes.len() as u32;
            let index =
                *self.by_signature.entry(signature(&shape.line.text, &shape.line.tokens)).or_insert(next);
            match self.shapes.get_mut(index as usize) {
                Some(first) => first.absorb(&shape, &mut self.ledger),
                None => self.shapes.push(shape),
            }
        }
    }

    pub fn finish(mut self) -> Patterns {
        self.fold();
        let folded = self.shapes.into_iter().map(|shape| (shape, false));
        let mut shapes: Vec<_> =
            folded.chain(self.overflow.into_iter().flatten().map(|shape| (shape, true))).collect();
        shapes.sort_by_key(|(shape, _)| Reverse(shape.lines));
        let ranks = shapes.iter().zip(0..).map(|((shape, _), rank)| (shape.id, rank));
        let assignments = self.ledger.map(|ledger| ledger.resolve(&ranks.collect())).unwrap_or_default();
        let patterns: Vec<_> = shapes
            .into_iter()
            .map(|(shape, overflow)| Pattern {
                template: if overflow {
                    OVERFLOW_TEMPLATES[usize::from(shape.is_trouble)].into()
                } else {
                    shape.line.template()
                },
                count: shape.lines,
                entries: shape.entries,
                example: shape.example,
                place: shape.place,
                overflow,
            })
            .collect();
        Patterns { lines: patterns.iter().map(|pattern| pattern.count).sum(), patterns, assignments }
    }
}

impl Ledger {
    fn resolve(mut self, rank_of_survivor: &FxHashMap<u32, u32>) -> Vec<u32> {
        for shape in &mut self.shape_of_line {
            while self.merged_into[*shape as usize] != *shape {
                *shape = self.merged_into[*shape as usize];
            }
            *shape = rank_of_survivor[shape];
        }
        self.shape_of_line
    }
}
