//! A copy of the marks that `setup` left in DSH's patch files, for when another program drops their comments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::dsh::install::Install;
use crate::dsh::patch::{self, Author, Change, Patch};
use crate::store::atomic;

pub struct Added {
    file: PathBuf,
    checksums: BTreeMap<PathBuf, Vec<String>>,
}

impl Added {
    pub fn read(dsh: &Install) -> Result<Self> {
        let file = dsh.home().join("dsh-bench-added.json");
        Ok(Self { checksums: atomic::read_json(&file)?, file })
    }

    /// Takes what `setup` added out of the patch from `path`. Returns the lines of what was edited, and stays.
    pub fn remove_from(&self, patch: &mut Patch, path: &Path) -> Result<Vec<usize>, patch::Error> {
        if patch::checksums(patch.text(), Author::Setup).is_empty() {
            patch.remove_unmarked(self.checksums.get(path).map_or(&[], Vec::as_slice))?;
        }
        patch.remove_added(Author::Setup)
    }

    /// The record once these patch files are written.
    pub fn after(mut self, patches: &[Change]) -> Result<Change> {
        for Change { path, after, .. } in patches.iter().filter(|change| change.is_needed()) {
            self.checksums
                .insert(path.clone(), patch::checksums(after.as_deref().unwrap_or_default(), Author::Setup));
        }
        self.checksums.retain(|_, checksums| !checksums.is_empty());
        let text = serde_json::to_string(&self.checksums)? + "\n";
        Change::to(self.file, (!self.checksums.is_empty()).then_some(text))
    }

    pub fn removed(self) -> Result<Change> {
        Change::to(self.file, None)
    }
}
