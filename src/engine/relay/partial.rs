//! Which files the model has seen only in part. Writing one anew would lose the rest.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::fit::Original;
use crate::backend::Message;
use crate::dsh::prompt::{self, Injected, PRUNE_MARKER};

const REMEMBERED_FILES: usize = 64;
/// Ends a summary, before a JSON list of `Seen`.
const NOTE: &str = "dsh-bench: you have seen only these lines of these files, so change them with edit: ";
/// Each takes about 30 tokens of the window.
const NOTED_FILES: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Seen {
    /// As the model wrote it.
    file: String,
    /// The first and last line of each run, in order.
    lines: Vec<[usize; 2]>,
    total: Option<usize>,
}

impl Seen {
    fn is_whole(&self) -> bool {
        self.total.zip(self.lines.first()).is_some_and(|(total, &[first, last])| first <= 1 && last >= total)
    }

    fn merge(&mut self, newer: Self) {
        (self.file, self.total) = (newer.file, newer.total.or(self.total));
        self.lines.extend(newer.lines);
        self.lines.sort_unstable();
        self.lines.dedup_by(|next, run| {
            let touches = next[0] <= run[1].saturating_add(1);
            if touches {
                run[1] = run[1].max(next[1]);
            }
            touches
        });
    }
}

/// By normalised path.
#[derive(Clone, Debug, Default)]
pub struct PartlySeen(IndexMap<String, Seen>);

impl PartlySeen {
    /// Adds what the checkpoint and the reads in `messages` show. `originals` are the results that the relay has
    /// shortened.
    pub fn add(&mut self, messages: &[Message], originals: &[Original]) {
        for seen in messages.iter().find_map(noted).into_iter().flatten().take(NOTED_FILES) {
            self.0.entry(key(&seen.file, messages)).or_default().merge(seen);
        }
        if self.0.is_empty() && originals.is_empty() && messages.iter().all(|m| pruned_at(m).is_none()) {
            return;
        }
        let mut files_read = HashMap::new();
        for (index, message) in messages.iter().enumerate() {
            for call in message.calls.iter().filter(|call| call.name == "read") {
                files_read.extend(prompt::file_path(&call.arguments).map(|file| (call.id.as_str(), file)));
            }
            let Some(file) = message.call_id.as_deref().and_then(|id| files_read.remove(id)) else {
                continue;
            };
            let path = key(&file, messages);
            let original =
                originals.binary_search_by_key(&index, |(at, _)| *at).ok().map(|at| &*originals[at].1);
            if original.is_some() || pruned_at(message).is_some() || self.0.contains_key(&path) {
                let total = prompt::total_lines(original.unwrap_or(&message.content));
                let lines = whole_lines(message, original);
                self.0.entry(path).or_default().merge(Seen { file, lines, total });
            }
        }
    }

    /// Whether the arguments of a call name such a file.
    pub fn is_named_by(&self, arguments: &str, messages: &[Message]) -> bool {
        let seen = prompt::file_path(arguments).and_then(|file| self.0.get(&key(&file, messages)));
        seen.is_some_and(|seen| !seen.is_whole())
    }

    /// The summary with the latest of these files at its end, so that the conversation itself carries them.
    pub fn noted_in(&self, summary: &str) -> String {
        // The model may have copied the last note, which is out of date.
        let summary: String = summary.split_inclusive('\n').filter(|line| !line.contains(NOTE)).collect();
        let files: Vec<_> = self.0.values().rev().filter(|seen| !seen.is_whole()).take(NOTED_FILES).collect();
        if files.is_empty() { summary } else { format!("{summary}\n{NOTE}{}", serde_json::json!(files)) }
    }

    /// Keeps `newer` for the time after a compaction, when the reads are no longer in the request.
    pub fn remember(&mut self, newer: Self) {
        for (path, seen) in newer.0 {
            self.0.shift_remove(&path);
            if !seen.is_whole() {
                self.0.insert(path, seen);
            }
        }
        self.0.drain(..self.0.len().saturating_sub(REMEMBERED_FILES));
    }
}

/// The files that `noted_in` has put in a checkpoint.
fn noted(message: &Message) -> Option<Vec<Seen>> {
    Injected::of(&message.content).filter(|&kind| kind == Injected::Checkpoint)?;
    let (_, list) = message.content.rsplit_once(NOTE)?;
    serde_json::Deserializer::from_str(list).into_iter().next()?.ok()
}

fn pruned_at(result: &Message) -> Option<usize> {
    memchr::memmem::find(result.content.as_bytes(), PRUNE_MARKER.as_bytes())
}

/// The lines of a file that a result shows, each as a run. DSH and the relay may both cut inside a line.
fn whole_lines(result: &Message, original: Option<&str>) -> Vec<[usize; 2]> {
    let (head, tail) = result.content.split_at(pruned_at(result).unwrap_or(0));
    let head = head.trim_end().rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines);
    let uncut: Option<HashSet<&str>> = original.map(|text| text.lines().collect());
    let whole =
        head.lines().chain(tail.lines()).filter(|line| uncut.as_ref().is_none_or(|all| all.contains(*line)));
    whole.filter_map(prompt::line_number).map(|number| [number, number]).collect()
}

fn key(file: &str, messages: &[Message]) -> String {
    let directory = messages.first().and_then(|system| prompt::working_directory(&system.content));
    normalised(file, directory.unwrap_or_default())
}

/// One spelling for a path. It is a path on DSH's machine, so the local file system has no say.
fn normalised(path: &str, directory: &str) -> String {
    let has_drive = |path: &str| path.as_bytes().get(1) == Some(&b':');
    let is_absolute = path.starts_with(['/', '\\']) || has_drive(path);
    let full = if is_absolute { path.to_owned() } else { format!("{directory}/{path}") };
    let full = if has_drive(&full) { full.to_lowercase() } else { full };
    let mut parts = Vec::new();
    for part in full.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::normalised;

    #[test]
    fn spellings_of_one_file_agree() {
        assert_eq!(normalised("./src/../a.py", "/work"), normalised("/work/a.py", "/elsewhere"));
        assert_eq!(normalised("src/A.py", r"C:\Work"), normalised(r"c:\work\src\a.py", ""));
        assert_ne!(normalised("A.py", "/work"), normalised("a.py", "/work"));
    }
}
