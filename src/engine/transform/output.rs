//! Writes results without ever replacing somebody's work.

use std::fs::{File, Metadata};
use std::io::Read;
use std::path::Path;

use anyhow::Result;

use super::plan::{Entry, MAX_COPY_BYTES};
use crate::engine::guard::Confinement;
use crate::store::identity::sha256_hex;
use crate::store::segments::Written;
use crate::store::{Home, atomic, hinted};

pub(super) struct Outputs<'a> {
    pub home: &'a Home,
    pub confinement: &'a Confinement,
    pub overwrite: bool,
}

impl Outputs<'_> {
    /// Fails before the model works, if the result could not be written.
    pub fn check(&self, entry: &Entry) -> Result<()> {
        self.may_replace(entry, self.present(&entry.output)?.as_ref())
    }

    pub fn write(&self, entry: &Entry, bytes: &[u8]) -> Result<()> {
        self.replace(entry, self.present(&entry.output)?, bytes)
    }

    fn replace(&self, entry: &Entry, present: Option<String>, bytes: &[u8]) -> Result<()> {
        let digest = sha256_hex(bytes);
        if present.as_ref() == Some(&digest) {
            return Ok(());
        }
        // Checked again, since a translation takes long enough for somebody to save the file.
        self.may_replace(entry, present.as_ref())?;
        let before = present.filter(|_| !self.overwrite);
        let record =
            Written { source: entry.source.clone(), digests: before.into_iter().chain([digest]).collect() };
        record.save(self.home, &entry.output)?;
        let path = self.confinement.resolve(&entry.output)?;
        if is_private(&entry.source) {
            atomic::write_private(&path, bytes)
        } else {
            atomic::write(&path, bytes)
        }
    }

    pub fn copy(&self, entry: &Entry) -> Result<()> {
        // Hashed first, so that two large files are never in memory together.
        let present = self.present(&entry.output)?;
        self.replace(entry, present, &read(self.confinement.open(&entry.source)?)?)
    }

    /// The digest of what is at `path` now.
    fn present(&self, path: &Path) -> Result<Option<String>> {
        if !path.exists() {
            return Ok(None);
        }
        Ok(Some(sha256_hex(read(self.confinement.open(path)?)?)))
    }

    fn may_replace(&self, entry: &Entry, present: Option<&String>) -> Result<()> {
        let Some(present) = present.filter(|_| !self.overwrite) else { return Ok(()) };
        let reason = match Written::load(self.home, &entry.output) {
            None => "exists, and was not written by dsh-bench".into(),
            Some(record) if !record.digests.contains(present) => "was edited since dsh-bench wrote it".into(),
            Some(record) if record.source != entry.source => {
                format!("is the result for {}", self.confinement.display(&record.source))
            }
            Some(_) => return Ok(()),
        };
        let message = format!("{} {reason}", self.confinement.display(&entry.output));
        Err(hinted(message, "name another output with `--out`, or replace it with `--overwrite`"))
    }
}

/// Whether others may not read it. On Windows a new file has the permissions of its folder.
fn is_private(source: &Path) -> bool {
    #[cfg(unix)]
    let is_closed = |file: Metadata| std::os::unix::fs::MetadataExt::mode(&file) & 0o004 == 0;
    #[cfg(not(unix))]
    let is_closed = |_: Metadata| false;
    source.metadata().is_ok_and(is_closed)
}

fn read(file: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_COPY_BYTES) as usize);
    file.take(MAX_COPY_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
