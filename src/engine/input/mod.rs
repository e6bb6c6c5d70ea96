//! Files, folders, globs and standard input, read as numbered lines of clean text.

mod expand;
mod lines;

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use expand::{Listing, MAX_FILES, expand};
pub use lines::{Lines, MAX_LINE_BYTES, without_terminal_codes};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not exist; give a file, a folder, a glob such as logs/*.log, or - for standard input")]
    Missing(String),
    #[error("no file matches {0}; check the path and the include glob")]
    NoMatch(String),
    #[error("{0}; a glob looks like *.log or **/*.{{log,txt}}")]
    Glob(#[from] globset::Error),
    #[error("{0} holds more than {MAX_FILES} files; name a smaller folder or give an include glob")]
    TooManyFiles(String),
    #[error("cannot read {name}: {cause}")]
    Read { name: String, cause: io::Error },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Stdin,
    File(PathBuf),
}

impl Source {
    /// The name that results cite: relative to `base` where the file lies under it.
    pub fn name(&self, base: &Path) -> String {
        match self {
            Self::Stdin => "stdin".into(),
            Self::File(path) => path
                .strip_prefix(base)
                .unwrap_or(path)
                .to_string_lossy()
                .replace(std::path::MAIN_SEPARATOR, "/"),
        }
    }
}

/// Where a line is. `file` indexes [`Summary::files`], and lines count from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: usize,
    pub line: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub file: String,
    pub reason: String,
}

/// What [`read`] got through.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub files: Vec<String>,
    pub skipped: Vec<Skipped>,
    pub lines: u64,
    /// Bytes of text, after unpacking and decoding.
    pub bytes: u64,
    /// Lines of which only the first [`MAX_LINE_BYTES`] were read.
    pub lines_cut: u64,
    /// Whether the caller stopped the reading.
    pub stopped: bool,
}

/// Passes every line of `listing` to `visit`, with its place and its file's name.
///
/// Files are opened by `open`, so that the caller can confine them. One that is binary or that `open` refuses is
/// skipped by name. One that breaks part of the way is an error, since its counts would be wrong.
pub fn read<R: Read>(
    listing: &Listing,
    mut open: impl FnMut(&Path) -> io::Result<R>,
    mut visit: impl FnMut(&str, Place, &str) -> ControlFlow<()>,
) -> Result<Summary, Error> {
    let mut summary = Summary { skipped: listing.skipped.clone(), ..Summary::default() };
    for source in &listing.sources {
        let name = source.name(&listing.base);
        let outcome = match source {
            Source::Stdin => summary.read(&name, io::stdin().lock(), &mut visit),
            Source::File(path) => match open(path) {
                Ok(file) => summary.read(&name, file, &mut visit),
                Err(refusal) => {
                    summary.skipped.push(Skipped { file: name, reason: refusal.to_string() });
                    continue;
                }
            },
        };
        outcome.map_err(|cause| Error::Read { name, cause })?;
        if summary.stopped {
            break;
        }
    }
    summary.skipped.extend_from_slice(&listing.passed_over);
    Ok(summary)
}

impl Summary {
    /// Reads one more stream, such as text that is already in memory, and adds it to this summary.
    pub fn read(
        &mut self,
        name: &str,
        reader: impl Read,
        mut visit: impl FnMut(&str, Place, &str) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut lines = Lines::new(reader)?;
        if lines.is_binary() {
            self.skipped.push(Skipped { file: name.into(), reason: "binary".into() });
            return Ok(());
        }
        let mut place = Place { file: self.files.len(), line: 0 };
        self.files.push(name.into());
        while let Some(line) = lines.next_line()? {
            place.line += 1;
            self.bytes += line.len() as u64 + 1;
            if visit(line, place, name).is_break() {
                self.stopped = true;
                break;
            }
        }
        self.lines += place.line;
        self.lines_cut += lines.cut();
        Ok(())
    }
}
