//! What `transform` remembers: each model's finished segments, and which files it wrote.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::identity::sha256_hex;
use super::{Home, atomic};

/// Past this size, the older half of a model's segments is dropped.
const MAX_CACHE_BYTES: usize = 128 << 20;

fn name_for(key: impl AsRef<[u8]>) -> String {
    sha256_hex(key)[..32].into()
}

/// One line a segment, only ever appended, so that a killed run loses at most the line that it was writing.
pub struct SegmentCache<T> {
    entries: HashMap<String, T>,
    file: File,
}

impl<T: Serialize + DeserializeOwned> SegmentCache<T> {
    /// `model` is whatever tells the model's weights from others.
    pub fn open(home: &Home, model: &str) -> Result<Self> {
        home.check_writable()?;
        let path = home.join(format!("cache/segments/{}.jsonl", name_for(model)));
        let _held = atomic::lock(&path)?;
        let mut saved = fs::read(&path).unwrap_or_default();
        if saved.len() > MAX_CACHE_BYTES || !path.exists() {
            saved.drain(..saved.len() / 2);
            atomic::write_private(&path, &saved)?;
        }
        let lines = saved.split(|&byte| byte == b'\n');
        let entries = lines.filter_map(|line| serde_json::from_slice::<(String, T)>(line).ok()).collect();
        Ok(Self { entries, file: File::options().append(true).open(&path)? })
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.entries.get(&name_for(key))
    }

    pub fn add(&self, key: &str, value: &T) -> io::Result<()> {
        // The leading line break ends whatever a killed run left unfinished.
        (&self.file).write_all(format!("\n{}", serde_json::to_string(&(name_for(key), value))?).as_bytes())
    }
}

/// The record of one output file.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Written {
    pub source: PathBuf,
    /// Of the content last written and of the one before, since the record is saved before the file.
    pub digests: Vec<String>,
}

impl Written {
    fn path(home: &Home, output: &Path) -> PathBuf {
        home.join(format!("outputs/{}.json", name_for(output.as_os_str().as_encoded_bytes())))
    }

    pub fn load(home: &Home, output: &Path) -> Option<Self> {
        atomic::read_json(&Self::path(home, output)).ok().flatten()
    }

    pub fn save(&self, home: &Home, output: &Path) -> Result<()> {
        atomic::write(&Self::path(home, output), serde_json::to_vec(self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let open = |model| SegmentCache::<String>::open(&Home::at(folder.path()), model).unwrap();
        let cache = open("one");
        cache.add("a", &"甲".into()).unwrap();
        (&cache.file).write_all(b"\n[\"0123\",\"\xe4\xb9").unwrap();
        open("one").add("b", &"乙".into()).unwrap();
        let cache = open("one");
        assert_eq!([cache.get("a").unwrap(), cache.get("b").unwrap()], ["甲", "乙"]);
        assert_eq!(open("two").get("a"), None);
    }
}
