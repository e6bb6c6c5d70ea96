//! Which files the model has seen only in part. Writing one anew would lose the rest.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;

use super::fit::Original;
use crate::backend::Message;
use crate::dsh::prompt::{self, PRUNE_MARKER};

const REMEMBERED_FILES: usize = 64;

#[derive(Clone, Debug, Default)]
struct Seen {
    lines: BTreeSet<usize>,
    total: Option<usize>,
}

impl Seen {
    fn is_whole(&self) -> bool {
        self.total.is_some_and(|total| (1..=total).all(|line| self.lines.contains(&line)))
    }
}

/// By normalised path.
#[derive(Clone, Debug, Default)]
pub struct PartlySeen(IndexMap<String, Seen>);

impl PartlySeen {
    /// Adds what the reads in `messages` show. `originals` are the results that the relay has shortened.
    pub fn add(&mut self, messages: &[Message], originals: &[Original]) {
        let pruned_at =
            |result: &Message| memchr::memmem::find(result.content.as_bytes(), PRUNE_MARKER.as_bytes());
        if self.0.is_empty() && originals.is_empty() && messages.iter().all(|m| pruned_at(m).is_none()) {
            return;
        }
        let mut files_read = HashMap::new();
        for (index, message) in messages.iter().enumerate() {
            for call in message.calls.iter().filter(|call| call.name == "read") {
                files_read.extend(file_of(&call.arguments, messages).map(|path| (call.id.as_str(), path)));
            }
            let Some(path) = message.call_id.as_deref().and_then(|id| files_read.remove(id)) else {
                continue;
            };
            let original = originals.iter().find(|(at, _)| *at == index).map(|(_, text)| text);
            let pruned_at = pruned_at(message);
            if original.is_none() && pruned_at.is_none() && !self.0.contains_key(&path) {
                continue;
            }
            // DSH prunes in the middle of a line.
            let (head, tail) = message.content.split_at(pruned_at.unwrap_or(0));
            let head = head.trim_end().rsplit_once('\n').map_or("", |(whole_lines, _)| whole_lines);
            let seen = self.0.entry(path).or_default();
            seen.lines.extend(head.lines().chain(tail.lines()).filter_map(prompt::line_number));
            seen.total = prompt::total_lines(original.unwrap_or(&message.content)).or(seen.total);
        }
    }

    /// Whether the arguments of a call name such a file.
    pub fn is_named_by(&self, arguments: &str, messages: &[Message]) -> bool {
        file_of(arguments, messages).and_then(|path| self.0.get(&path)).is_some_and(|seen| !seen.is_whole())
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

fn file_of(arguments: &str, messages: &[Message]) -> Option<String> {
    let directory = prompt::working_directory(&messages.first()?.content).unwrap_or_default();
    Some(normalised(&prompt::file_path(arguments)?, directory))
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
