//! The answers that an unfinished job has had, on disk, so that the same job need not pay for them again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::store::Home;

/// A job that nobody took up again is forgotten after this long.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 3600);

/// Only saves work, so it never fails: what can't be written is asked again next time.
pub struct Journal {
    path: PathBuf,
    earlier: HashMap<String, Value>,
    file: OnceLock<Option<File>>,
}

impl Journal {
    pub fn open(home: &Home, job: &impl Serialize) -> Self {
        let folder = home.join("jobs");
        forget_old(&folder);
        let path = folder.join(digest(&(env!("CARGO_PKG_VERSION"), job))).with_extension("jsonl");
        let stored = fs::read(&path).unwrap_or_default();
        // An entry that a kill cut short does not parse, and is passed over.
        let earlier = stored
            .split(|&byte| byte == b'\n')
            .filter_map(|entry| serde_json::from_slice(entry).ok())
            .collect();
        Self { path, earlier, file: OnceLock::new() }
    }

    /// What an earlier run stored under `key`.
    pub fn recall<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        if self.earlier.is_empty() { None } else { T::deserialize(self.earlier.get(&digest(key))?).ok() }
    }

    pub fn remember(&self, key: &impl Serialize, value: &impl Serialize) {
        if let Some(mut file) = self.file.get_or_init(|| create(&self.path).ok()).as_ref() {
            let _ = file.write_all(format!("\n{}", serde_json::json!([digest(key), value])).as_bytes());
        }
    }

    pub fn discard(self) {
        drop(self.file);
        let _ = fs::remove_file(self.path);
    }
}

fn digest(value: &impl Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..16])
}

fn create(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

fn forget_old(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age =
            entry.metadata().and_then(|facts| facts.modified()).ok().and_then(|time| time.elapsed().ok());
        if age.is_some_and(|age| age > KEPT_FOR) && entry.path().extension().is_some_and(|end| end == "jsonl")
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
