//! Changes to DSH's files: read exactly, shown as a diff, written whole with a backup.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::{Error, Patch};
use crate::store::text::has_bare_cr;
use crate::store::{atomic, hinted};

const MAX_BYTES: u64 = 4 << 20;
pub(super) const BOM: &str = "\u{feff}";

/// A file of DSH's as it is on disk, or `None`. DSH reads UTF-8 only, and decoding anything else would
/// change the user's bytes when the file is written back.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let mut text = String::new();
    let refuse = |why: &str, hint| Err(hinted(format!("{} {why}", path.display()), hint));
    match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text)) {
        Ok(size) if size as u64 > MAX_BYTES => {
            refuse("is larger than 4 MiB", "check that it is the right file")
        }
        Ok(_) => Ok(Some(text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            refuse("is not UTF-8, the only encoding that DSH reads", "save it as UTF-8 and try again")
        }
        Err(error) => refuse(&format!("can't be read: {error}"), "check that it is a file that you may read"),
    }
}

impl Patch {
    /// A missing file reads as an empty list.
    pub fn read(path: &Path) -> Result<Self> {
        Self::of_file(path, &read_text(path)?.unwrap_or_default())
    }

    fn of_file(path: &Path, text: &str) -> Result<Self> {
        let text = if has_bare_cr(text) { &text.replace('\r', "\n") } else { text };
        Self::parse(text.trim_start_matches(BOM)).map_err(|error| error.in_file(path))
    }
}

impl Error {
    pub fn in_file(self, path: &Path) -> anyhow::Error {
        let hint = match self {
            Self::Syntax(_) => {
                r"correct that line; rows can't follow a `[]`, and a Windows path goes in single quotes: 'C:\models'"
            }
            Self::NotARow(_) => "correct or remove that line; a key ends in an ASCII colon and a space",
            Self::NotAList => "check that it is a cordis.patch.yml",
            Self::Foreign(_) => "choose another name with `--provider NAME`, or replace it with `--force`",
            Self::Uneditable => {
                "write that part out in plain YAML, or add what `dsh-bench route` prints by hand"
            }
        };
        hinted(format!("{}: {self}", path.display()), hint)
    }
}

/// A file before and after. `None` stands for no file.
#[derive(Debug, Clone)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// A change as it is shown.
#[derive(Debug, Clone, Serialize)]
pub struct Changed {
    pub path: PathBuf,
    /// `created`, `changed` or `removed`.
    pub action: &'static str,
    pub diff: String,
    pub backup: Option<PathBuf>,
}

impl Change {
    pub fn to(path: PathBuf, after: Option<String>) -> Result<Self> {
        Ok(Self { before: read_text(&path)?, path, after })
    }

    /// What `edit` makes of a patch file. A missing one starts as `blank`.
    pub fn of_patch(
        path: &Path,
        blank: &str,
        edit: impl FnOnce(&mut Patch) -> Result<(), Error>,
    ) -> Result<Self> {
        let before = read_text(path)?;
        let text = before.as_deref().unwrap_or(blank);
        let original = Patch::of_file(path, text)?;
        let mut patch = original.clone();
        edit(&mut patch).map_err(|error| error.in_file(path))?;
        let bom = if text.starts_with(BOM) { BOM } else { "" };
        let edited = if has_bare_cr(text) { patch.text.replace('\n', "\r") } else { patch.text };
        let after = if patch.rows == original.rows { before.clone() } else { Some([bom, &edited].concat()) };
        Ok(Self { path: path.into(), before, after })
    }

    pub fn is_needed(&self) -> bool {
        self.before != self.after
    }

    /// Shows no unchanged lines, since the user's may hold API keys.
    pub fn preview(&self) -> Changed {
        let [before, after] = [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default());
        let diff = similar::TextDiff::from_lines(before, after).unified_diff().context_radius(0).to_string();
        let action = match (&self.before, &self.after) {
            (None, _) => "created",
            (_, None) => "removed",
            _ => "changed",
        };
        Changed {
            path: self.path.clone(),
            action,
            diff: diff.replace("\r\n", "\n").replace('\r', "\n"),
            backup: None,
        }
    }

    /// Keeps the old text in `backups`, under a name that no earlier backup has.
    pub fn write(&self, backups: &Path) -> Result<Changed> {
        if read_text(&self.path)? != self.before {
            return Err(hinted(
                format!("{} was changed meanwhile", self.path.display()),
                "run the command again",
            ));
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let mut backup = None;
        if let Some(before) = &self.before {
            let numbered = (2..).map(|number| format!("{name}.{number}.bak"));
            let names = std::iter::once(format!("{name}.bak")).chain(numbered);
            backup = names.map(|name| backups.join(name)).find(|path| !path.exists());
            backup.iter().try_for_each(|backup| atomic::write_private(backup, before))?;
        }
        match &self.after {
            Some(after) => atomic::write(&self.path, after)?,
            None => std::fs::remove_file(&self.path).with_context(|| format!("can't remove {name}"))?,
        }
        Ok(Changed { backup, ..self.preview() })
    }
}
