//! What `transform` remembers: each model's finished segments, and which files it wrote.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Home, atomic};

/// Past this size, the older half of a model's segments is dropped.
const MAX_CACHE_BYTES: usize = 128 << 20;

/// Stands for a text of any length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key([u8; 16]);

impl Key {
    pub fn of(text: impl AsRef<[u8]>) -> Self {
        Self(*Sha256::digest(text).first_chunk().expect("a digest is longer"))
    }

    /// The key of a line `["KEY",VALUE]`.
    fn starting(line: &[u8]) -> Option<Self> {
        let mut key = Self::default();
        hex::decode_to_slice(line.strip_prefix(b"[\"")?.get(..2 * key.0.len())?, &mut key.0).ok()?;
        Some(key)
    }

    fn name(self) -> String {
        hex::encode(self.0)
    }
}

/// One line a segment, only ever appended, so that a killed run loses at most the line that it was writing.
pub struct SegmentCache {
    /// The file as it was opened. A job needs few of its lines, so a line is parsed only when it is asked for.
    saved: Vec<u8>,
    lines: HashMap<Key, Range<usize>>,
    file: File,
}

impl SegmentCache {
    /// `model` is whatever tells the model's weights from others.
    pub fn open(home: &Home, model: &str) -> Result<Self> {
        home.check_writable()?;
        let path = home.join(format!("cache/segments/{}.jsonl", Key::of(model).name()));
        let _held = atomic::lock(&path)?;
        let mut saved = fs::read(&path).unwrap_or_default();
        if saved.len() > MAX_CACHE_BYTES || !path.exists() {
            saved.drain(..saved.len() / 2);
            atomic::write_private(&path, &saved)?;
        }
        let (mut lines, mut start) = (HashMap::new(), 0);
        for end in memchr::memchr_iter(b'\n', &saved).chain([saved.len()]) {
            lines.extend(Key::starting(&saved[start..end]).map(|key| (key, start..end)));
            start = end + 1;
        }
        Ok(Self { saved, lines, file: File::options().append(true).open(&path)? })
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key) -> Option<T> {
        let line = &self.saved[self.lines.get(&key)?.clone()];
        serde_json::from_slice::<(&str, T)>(line).ok().map(|(_, value)| value)
    }

    pub fn add(&self, key: Key, value: &impl Serialize) -> io::Result<()> {
        // The leading line break ends whatever a killed run left unfinished.
        (&self.file).write_all(format!("\n{}", serde_json::to_string(&(key.name(), value))?).as_bytes())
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
        home.join(format!("outputs/{}.json", Key::of(output.as_os_str().as_encoded_bytes()).name()))
    }

    pub fn load(home: &Home, output: &Path) -> Option<Self> {
        atomic::read_json(&Self::path(home, output)).ok().flatten()
    }

    /// Not waited for: a record that a power cut loses only makes the next run ask for `--overwrite`.
    pub fn save(&self, home: &Home, output: &Path) -> Result<()> {
        atomic::write_unsynced(&Self::path(home, output), serde_json::to_vec(self)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let open = |model| SegmentCache::open(&Home::at(folder.path()), model).unwrap();
        let [a, b, torn] = ["a", "b", "torn"].map(Key::of);
        let cache = open("one");
        cache.add(a, &"甲").unwrap();
        write!(&cache.file, "\n[\"{}\",\"unfini", torn.name()).unwrap();
        open("one").add(b, &"乙").unwrap();
        let cache = open("one");
        assert_eq!(
            [a, torn, b].map(|key| cache.get::<String>(key)),
            [Some("甲".into()), None, Some("乙".into())]
        );
        assert_eq!(open("two").get::<String>(a), None);
    }

    #[test]
    fn a_key_is_the_first_half_of_the_sha256() {
        assert_eq!(Key::of("abc").name(), "ba7816bf8f01cfea414140de5dae2223");
    }
}
