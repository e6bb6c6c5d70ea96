//! The file tools, simulated in memory with DSH's rules and the shape of its results.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::ops::Range;

use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, regex};
use serde_json::Value;

const READ_LIMIT: usize = 2000;
const MATCH_LIMIT: usize = 250;
/// In bytes. Repeated `replace_all` edits would otherwise grow a file without bound.
const LARGEST_EDIT: usize = 1 << 20;

/// `Err` is what the model reads after `Error: `.
pub(super) type ToolResult = Result<String, String>;

pub(super) fn is_windows(path: &str) -> bool {
    path.starts_with(r"\\") || matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic())
}

/// The result of reading the `shown` lines of a file.
pub(super) fn numbered(path: &str, lines: &[&str], shown: Range<usize>) -> String {
    let footer = if shown.end == lines.len() { "End of file" } else { "More lines follow" };
    let mut out = format!("<path>{path}</path>\n<type>file</type>\n<content>\n");
    for index in shown {
        let _ = writeln!(out, "{}: {}", index + 1, lines[index]);
    }
    format!("{out}\n({footer} - total {} lines)\n</content>", lines.len())
}

/// A model that repeats a read's result, tags and all, has not found anything in it.
pub(super) fn without_pasted_reads(answer: &str) -> Cow<'_, str> {
    regex!(r"(?s)<type>file</type>\s*<content>.*?</content>").replace_all(answer, "")
}

#[derive(Clone, Debug)]
struct File {
    path: String,
    text: String,
}

#[derive(Clone, Debug)]
pub(super) struct Workspace {
    cwd: String,
    windows: bool,
    /// By `key`.
    files: BTreeMap<String, File>,
    /// DSH refuses to change a file that was not read first.
    seen: HashSet<String>,
}

impl Workspace {
    pub fn new(cwd: &str) -> Self {
        let mut workspace =
            Self { cwd: cwd.into(), windows: is_windows(cwd), files: BTreeMap::new(), seen: HashSet::new() };
        workspace.cwd = workspace.resolve(cwd);
        workspace
    }

    /// The absolute path, with forward slashes.
    pub fn resolve(&self, path: &str) -> String {
        let absolute = path.starts_with('/') || self.windows && is_windows(path);
        let mut path = if absolute { path.to_owned() } else { format!("{}/{path}", self.cwd) };
        if self.windows {
            path = path.replace('\\', "/");
        }
        let mut parts = Vec::new();
        for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                parts.pop();
            } else {
                parts.push(part);
            }
        }
        format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
    }

    /// Equal for all spellings of one path.
    pub fn key(&self, path: &str) -> String {
        let path = self.resolve(path);
        if self.windows { path.to_lowercase() } else { path }
    }

    fn native(&self, path: &str) -> String {
        if self.windows { path.replace('/', r"\") } else { path.into() }
    }

    pub fn absolute(&self, path: &str) -> String {
        self.native(&self.resolve(path))
    }

    fn relative(&self, file: &File) -> String {
        self.native(file.path.strip_prefix(&format!("{}/", self.cwd)).unwrap_or(&file.path))
    }

    pub fn put(&mut self, path: &str, text: &str) {
        self.files.insert(self.key(path), File { path: self.resolve(path), text: text.into() });
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.files.get(&self.key(path)).map(|file| file.text.as_str())
    }

    /// The files at or under a path, each with the rest of its path.
    fn under(&self, path: &str) -> Result<Vec<(&File, &str)>, String> {
        let key = self.key(path);
        let depth = key.trim_end_matches('/').split('/').count();
        let folder = format!("{}/", key.trim_end_matches('/'));
        let inside = self.files.iter().filter(|(other, _)| **other == key || other.starts_with(&folder));
        let found: Vec<_> =
            inside.filter_map(|(_, file)| Some((file, file.path.splitn(depth + 1, '/').last()?))).collect();
        if found.is_empty() && key != self.key(".") {
            return Err(format!("cannot search \"{}\": not found", self.absolute(path)));
        }
        Ok(found)
    }

    /// The names directly in a folder.
    pub fn list(&self, path: &str) -> ToolResult {
        let files = self.under(path)?;
        let mut names: Vec<_> =
            files.iter().filter_map(|(_, rest)| rest.split_inclusive('/').next()).collect();
        names.dedup();
        Ok(names.join("\n"))
    }

    /// `None` for a tool that has nothing to do with files.
    pub fn run(&mut self, tool: &str, args: &Value) -> Option<ToolResult> {
        let text = |name: &str| args[name].as_str().unwrap_or_default();
        Some(match tool {
            "read" => self.read(text("file_path"), args["offset"].as_f64(), args["limit"].as_f64()),
            "read_image" => self.existing("read", text("file_path")).map(|_| "(an image)".into()),
            "write" => self.write(text("file_path"), text("content")),
            "edit" => self.edit(
                text("file_path"),
                text("old_string"),
                text("new_string"),
                args["replace_all"] == true,
            ),
            "glob" | "grep" if args["path"] == "" || args["include"] == "" || args["pattern"] == "" => {
                Err("an argument is empty; give it a value or leave it out".into())
            }
            "glob" => self.glob(text("pattern"), text("path")),
            "grep" => self.grep(text("pattern"), text("path"), text("include")),
            _ => return None,
        })
    }

    pub fn existing(&self, verb: &str, path: &str) -> Result<&str, String> {
        self.text(path).ok_or_else(|| {
            let cause = if self.under(path).is_ok() { "not a regular file" } else { "not found" };
            format!("cannot {verb} \"{}\": {cause}", self.absolute(path))
        })
    }

    fn read(&mut self, path: &str, offset: Option<f64>, limit: Option<f64>) -> ToolResult {
        if [offset, limit].into_iter().flatten().any(|number| number < 1.0 || number.fract() != 0.0) {
            return Err("offset and limit must be positive integers".into());
        }
        let lines: Vec<_> = self.existing("read", path)?.lines().collect();
        let (first, total) = (offset.map_or(0, |offset| offset as usize - 1), lines.len());
        if first >= total.max(1) {
            return Err(format!("offset {} is out of range ({total} lines)", first + 1));
        }
        let end = total.min(first + limit.map_or(READ_LIMIT, |limit| READ_LIMIT.min(limit as usize)));
        let result = numbered(&self.absolute(path), &lines, first..end);
        self.seen.insert(self.key(path));
        Ok(result)
    }

    fn require_seen(&self, verb: &str, path: &str) -> Result<(), String> {
        if self.text(path).is_some() && !self.seen.contains(&self.key(path)) {
            return Err(format!(
                "cannot {verb} \"{}\": read the file first, then retry",
                self.absolute(path)
            ));
        }
        Ok(())
    }

    fn write(&mut self, path: &str, content: &str) -> ToolResult {
        self.require_seen("overwrite", path)?;
        let verb = match self.existing("write", path) {
            Ok(_) => "Updated",
            Err(error) if self.under(path).is_ok() => return Err(error),
            Err(_) => "Created",
        };
        self.put(path, content);
        self.seen.insert(self.key(path));
        Ok(format!(
            "<path>{}</path>\n<type>file</type>\n<content>\n{verb} file\n</content>",
            self.absolute(path)
        ))
    }

    fn edit(&mut self, path: &str, old: &str, new: &str, all: bool) -> ToolResult {
        let (text, shown) = (self.existing("edit", path)?, self.absolute(path));
        self.require_seen("edit", path)?;
        if old.is_empty() || old == new {
            return Err("old_string must not be empty, and must differ from new_string".into());
        }
        match text.matches(old).count() {
            0 => return Err(format!("old_string was not found in \"{shown}\"")),
            count if count > 1 && !all => {
                return Err(format!(
                    "old_string occurs {count} times in \"{shown}\"; include more of the text around it, or set \
                     replace_all"
                ));
            }
            count if count * new.len() > LARGEST_EDIT => return Err("the edit is too large".into()),
            _ => self.put(path, &text.replace(old, new)),
        }
        Ok(format!("{shown} was updated."))
    }

    /// A pattern without `/` matches names at any depth.
    fn matcher(&self, pattern: &str) -> Result<GlobMatcher, String> {
        let pattern = if self.windows { pattern.replace('\\', "/") } else { pattern.into() };
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{anywhere}{}", pattern.trim_start_matches("./")))
            .literal_separator(true)
            .build();
        glob.map(|glob| glob.compile_matcher()).map_err(|error| error.to_string())
    }

    fn matching(&self, pattern: &str, path: &str) -> Result<Vec<&File>, String> {
        let (glob, from_cwd) = (self.matcher(pattern)?, format!("{}/", self.cwd));
        let matches = |(file, rest): &(&File, &str)| {
            let spellings = [Some(*rest), file.path.strip_prefix(&from_cwd), Some(&file.path)];
            spellings.into_iter().flatten().any(|path| glob.is_match(path))
        };
        Ok(self.under(path)?.into_iter().filter(matches).map(|(file, _)| file).collect())
    }

    fn glob(&self, pattern: &str, path: &str) -> ToolResult {
        let paths: Vec<_> =
            self.matching(pattern, path)?.into_iter().map(|file| self.relative(file)).collect();
        Ok(if paths.is_empty() { "No files found".into() } else { paths.join("\n") })
    }

    fn grep(&self, pattern: &str, path: &str, include: &str) -> ToolResult {
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        // As in ripgrep, a file that is named is searched whatever the filter says.
        let include = if include.is_empty() || self.text(path).is_some() { "*" } else { include };
        let (mut count, mut out) = (0, String::new());
        for file in self.matching(include, path)? {
            let hits = (1..).zip(file.text.lines()).filter(|(_, line)| regex.is_match(line));
            for (index, (number, line)) in hits.take(MATCH_LIMIT - count).enumerate() {
                if index == 0 {
                    let _ = write!(out, "\n\n{}", self.relative(file));
                }
                let _ = write!(out, "\nLine {number}: {line}");
                count += 1;
            }
        }
        Ok(match count {
            0 => "No matches found".into(),
            1 => format!("Found 1 match{out}"),
            _ => format!("Found {count} matches{out}"),
        })
    }
}
