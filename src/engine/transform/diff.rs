//! Cuts a unified diff of any size into parts that a model can read.

use std::fmt::Write;

use regex::bytes::{Captures, regex};

use crate::util::fair_share;

/// The rest of a longer line is data, and says little about the change.
const MAX_LINE_BYTES: usize = 200;
/// A message of a few lines gains little from reading more than this many parts.
pub(super) const MAX_PARTS: usize = 12;
const GENERATED: [&str; 8] =
    [".lock", "-lock.json", "-lock.yaml", "go.sum", ".min.js", ".min.css", ".map", ".snap"];

#[derive(Debug, Default, PartialEq)]
struct FileChange {
    path: String,
    status: &'static str,
    added: usize,
    removed: usize,
    /// Hunk titles and changed lines, as far as they were kept.
    body: String,
    lines_kept: usize,
}

/// Takes a diff line by line, in memory that depends on the number of files.
#[derive(Debug)]
pub(super) struct Diff {
    files: Vec<FileChange>,
    part_bytes: usize,
    /// Old and new lines that the current hunk still has, so that a removed `-- x` is not taken for a header.
    hunk: (usize, usize),
    kept_bytes: usize,
}

/// The text of changes is kept up to this much; files after that are only counted.
const MAX_KEPT_BYTES: usize = 32 << 20;

impl Diff {
    pub fn new(part_bytes: usize) -> Self {
        Self { files: Vec::new(), part_bytes, hunk: (0, 0), kept_bytes: 0 }
    }

    pub fn push(&mut self, line: &str) {
        let in_hunk = self.hunk != (0, 0) && !line.starts_with("diff ") && !line.starts_with("@@");
        if in_hunk {
            let (old, new) = (!line.starts_with(['+', '\\']), !line.starts_with(['-', '\\']));
            self.hunk = (self.hunk.0.saturating_sub(old.into()), self.hunk.1.saturating_sub(new.into()));
            if old != new {
                self.change(line);
            }
        } else if let Some(paths) = line.strip_prefix("diff --git ") {
            self.hunk = (0, 0);
            let paths = unquoted(paths);
            self.begin(paths.rsplit_once(" b/").map_or(&*paths, |(_, path)| path));
        } else if let Some(path) = line.strip_prefix("+++ ").or(line.strip_prefix("--- ")) {
            let path = &*unquoted(path.split('\t').next().unwrap_or(path));
            if self.files.last().is_none_or(|file| file.added + file.removed > 0) {
                self.begin(path);
            }
            if let (Some(file), false) = (self.files.last_mut(), path == "/dev/null") {
                file.path = path.strip_prefix("b/").or(path.strip_prefix("a/")).unwrap_or(path).into();
            }
        } else if let Some(header) = line.strip_prefix("@@ ") {
            let (ranges, title) = header.split_once("@@").unwrap_or((header, ""));
            let mut lengths =
                ranges.split(' ').map(|range| range.split_once(',').and_then(|(_, n)| n.parse().ok()));
            self.hunk = (lengths.next().flatten().unwrap_or(1), lengths.next().flatten().unwrap_or(1));
            self.keep(&format!("@@{title}"));
        } else if let Some(file) = self.files.last_mut() {
            let statuses = [
                ("new file", "new"),
                ("deleted file", "deleted"),
                ("rename ", "renamed"),
                ("Binary ", "binary"),
            ];
            if let Some((_, status)) = statuses.iter().find(|(header, _)| line.starts_with(header)) {
                file.status = status;
            }
        }
    }

    fn begin(&mut self, path: &str) {
        self.files.push(FileChange { path: path.into(), status: "changed", ..FileChange::default() });
    }

    fn change(&mut self, line: &str) {
        let kept = self.keep(line);
        if let Some(file) = self.files.last_mut() {
            *if line.starts_with('+') { &mut file.added } else { &mut file.removed } += 1;
            file.lines_kept += usize::from(kept);
        }
    }

    fn keep(&mut self, line: &str) -> bool {
        let Some(file) = self.files.last_mut() else { return false };
        let line = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
        let is_generated = GENERATED.iter().any(|ending| file.path.ends_with(ending));
        let fits = file.body.len() < self.part_bytes * MAX_PARTS && self.kept_bytes < MAX_KEPT_BYTES;
        if fits && !is_generated {
            file.body.extend([line, "\n"]);
            self.kept_bytes += line.len() + 1;
        }
        fits && !is_generated
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn changed_lines(&self) -> usize {
        self.files.iter().map(|file| file.added + file.removed).sum()
    }

    /// At most about `max_parts` parts, and how many changed lines they show. Where not all fits, every file
    /// gets an equal share, and the files with the fewest changes are only counted.
    pub fn parts(&self, max_parts: usize) -> (Vec<String>, usize) {
        let budget = self.part_bytes * max_parts;
        let mut files: Vec<_> = self.files.iter().collect();
        let most_files = (budget / MAX_LINE_BYTES).max(1);
        if files.len() > most_files {
            files.sort_by_key(|file| std::cmp::Reverse(file.lines_kept));
        }
        let unnamed = files.split_off(most_files.min(files.len()));
        let share =
            fair_share(files.iter().map(|file| file.body.len()), budget * 3 / 4).unwrap_or(usize::MAX);
        let (mut parts, mut part, mut shown) = (Vec::new(), String::new(), 0);
        for file in files {
            let title = format!("{} ({}, +{} -{})\n", file.path, file.status, file.added, file.removed);
            let body = file.body.split_inclusive('\n').scan(0, |bytes, line| {
                *bytes += line.len();
                (*bytes <= share).then_some(line)
            });
            for (index, line) in std::iter::once(title.as_str()).chain(body).enumerate() {
                if part.len() + line.len() > self.part_bytes && !part.is_empty() {
                    parts.push(std::mem::replace(
                        &mut part,
                        if index > 0 { title.clone() } else { String::new() },
                    ));
                }
                part.push_str(line);
                shown += usize::from(index > 0 && !line.starts_with('@'));
            }
        }
        if !unnamed.is_empty() {
            let _ = writeln!(part, "and {} more files", unnamed.len());
        }
        parts.push(part);
        (parts, shown)
    }
}

/// Git puts a name that is not ASCII in quotes, with its bytes in octal.
fn unquoted(path: &str) -> String {
    let quoting = regex!(r#""|\\([0-3][0-7]{2})"#);
    let byte = |digits: &[u8]| digits.iter().fold(0, |byte, digit| byte * 8 + (digit - b'0'));
    let plain = |found: &Captures| Vec::from_iter(found.get(1).map(|digits| byte(digits.as_bytes())));
    String::from_utf8_lossy(&quoting.replace_all(path.as_bytes(), plain)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, part_bytes: usize) -> Diff {
        let mut diff = Diff::new(part_bytes);
        text.lines().for_each(|line| diff.push(line));
        diff
    }

    #[test]
    fn changes_are_counted_by_file_and_lock_files_are_only_named() {
        let text = "diff --git a/q.sql b/q.sql\n--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1,2 @@ view\n same\n--- old\n+-- new\n\
            diff --git a/Cargo.lock b/Cargo.lock\nnew file mode 100644\n--- /dev/null\n+++ b/Cargo.lock\n@@ -0,0 +1 @@\n+x\n\
            --- old.c\t2020\n+++ new.c\t2021\n@@ -1 +0,0 @@\n-gone\n";
        let expected = "q.sql (changed, +1 -1)\n@@ view\n--- old\n+-- new\nCargo.lock (new, +1 -0)\nnew.c (changed, +0 -1)\n@@\n-gone\n";
        assert_eq!(read(text, 1000).parts(4), (vec![expected.to_owned()], 3));
        assert!(read("not a diff\n", 1000).is_empty());
    }

    #[test]
    fn a_chinese_file_name_is_read_as_git_quotes_it() {
        let text = r#"diff --git "a/\344\270\255.png" "b/\344\270\255.png""#;
        assert_eq!(read(text, 1000).parts(4).0, ["中.png (changed, +0 -0)\n"]);
    }

    #[test]
    fn a_huge_file_does_not_crowd_out_a_small_one() {
        let huge =
            format!("--- a/big\n+++ b/big\n@@ -0,0 +1,90000 @@\n{}", "+a line of data\n".repeat(90_000));
        let diff = read(&format!("{huge}--- a/small\n+++ b/small\n@@ -1 +1 @@\n-bug\n+fix\n"), 1000);
        let (parts, shown) = diff.parts(4);
        assert!(parts.len() <= 4 && parts.iter().all(|part| part.len() <= 1000));
        assert!(parts.last().unwrap().ends_with("-bug\n+fix\n"));
        assert!(shown < 200 && diff.changed_lines() == 90_002);
    }
}
