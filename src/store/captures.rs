//! Requests saved before and after trimming. They hold the conversation, so only their owner may read them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Home, atomic};

const MAX_FILES: usize = 1000;

/// Bodies only. Headers, where the keys are, never get here.
#[derive(Debug, Serialize, Deserialize)]
pub struct Capture {
    pub at: Timestamp,
    /// False for a request that was refused, which the backend's cache therefore does not hold.
    pub accepted: bool,
    /// What the proxy did besides trimming.
    pub notes: Vec<String>,
    pub before: Box<RawValue>,
    pub after: Box<RawValue>,
}

pub fn folder(home: &Home) -> PathBuf {
    home.join("captures")
}

/// Oldest first.
pub fn list(home: &Home) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder(home)).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(|path| is_capture(path)).collect();
    files.sort();
    files
}

fn is_capture(path: &Path) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| name.ends_with(".capture.json"))
}

impl Capture {
    /// Saves this one and removes the oldest, until all together are within `max_bytes`.
    pub fn save(&self, home: &Home, max_bytes: u64) -> Result<()> {
        static SEQUENCE: AtomicU32 = AtomicU32::new(0);
        let json = serde_json::to_vec(self)?;
        ensure!(json.len() as u64 <= max_bytes, "it is larger than `proxy.capture_megabytes`");
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder(home))?;
        let number = SEQUENCE.fetch_add(1, Ordering::Relaxed);
        let name = format!("{}-{number:04}.capture.json", self.at.strftime("%Y%m%dT%H%M%S%.6fZ"));
        atomic::write_private(&folder(home).join(name), json)?;

        let mut total = 0;
        for (newer, path) in list(home).iter().rev().enumerate() {
            total += fs::metadata(path).map_or(0, |file| file.len());
            if total > max_bytes || newer >= MAX_FILES {
                // Another request may have removed it a moment ago.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}
