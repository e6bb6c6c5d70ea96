//! Telling whether a model, or the machine, is still the one that was measured.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::shards::Shards;
use super::{Home, atomic};
use crate::backend::{Endpoint, ModelFacts};

const CACHE: &str = "cache/digests.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// The digest of Ollama's manifest.
    Ollama,
    /// The SHA-256 of the GGUF file, or of its shards in order.
    Gguf,
    /// A hash of what the server says about the model. Other weights can have the same one.
    Weak,
}

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub digest: Option<String>,
    pub source: Option<Source>,
    pub fingerprint: Option<String>,
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Identity {
    /// What is known without reading a model file.
    pub fn at_hand(home: &Home, endpoint: &Endpoint, model: &ModelFacts) -> Self {
        Self::find(home, endpoint, model, false)
    }

    /// Hashes the model's file if it is on this machine and was not hashed before.
    pub async fn in_full(home: &Home, endpoint: &Endpoint, model: &ModelFacts) -> Self {
        let (home, endpoint, model) = (home.clone(), endpoint.clone(), model.clone());
        tokio::task::spawn_blocking(move || Self::find(&home, &endpoint, &model, true))
            .await
            .unwrap_or_default()
    }

    fn find(home: &Home, endpoint: &Endpoint, model: &ModelFacts, may_hash: bool) -> Self {
        if let Some(digest) = &model.digest {
            return Self { digest: Some(digest.clone()), source: Some(Source::Ollama), fingerprint: None };
        }
        let local = model.file.as_deref().filter(|_| endpoint.is_loopback());
        let files = local.map(|file| Shards::of(file).files).unwrap_or_default();
        let Some(stamp) = stamp(&files) else {
            let weak = (!model.traits.is_empty()).then(|| sha256_hex(&model.traits));
            return Self {
                digest: weak.as_ref().map(|hash| format!("weak:{}", &hash[..32])),
                source: weak.as_ref().map(|_| Source::Weak),
                fingerprint: weak,
            };
        };
        let mut cache: BTreeMap<String, String> = atomic::read_json(&home.join(CACHE)).unwrap_or_default();
        let digest = cache.remove(&stamp).or_else(|| {
            let digest = may_hash.then(|| hash_files(&files))?.ok()?;
            // Without the cache the file is only hashed again.
            let _ = atomic::update_json(&home.join(CACHE), |cache: &mut BTreeMap<String, String>| {
                cache.insert(stamp.clone(), digest.clone());
                Ok(())
            });
            Some(digest)
        });
        let fingerprint = Some(sha256_hex(format!("{} {stamp}", model.traits)));
        Self { source: digest.as_ref().map(|_| Source::Gguf), digest, fingerprint }
    }
}

fn stamp(files: &[PathBuf]) -> Option<String> {
    let mut stamp = std::path::absolute(files.first()?).ok()?.display().to_string();
    for file in files {
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
        let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        stamp += &format!(" {} {}", metadata.len(), modified.as_nanos());
    }
    Some(stamp)
}

fn hash_files(files: &[PathBuf]) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    for file in files {
        let mut reader = BufReader::with_capacity(1 << 20, File::open(file)?);
        while let block @ [_, ..] = reader.fill_buf()? {
            let size = block.len();
            hasher.update(block);
            reader.consume(size);
        }
    }
    Ok(hex::encode(hasher.finalize()))
}

/// TokenSavior's machine hash, which uses Node's names for platforms.
pub fn machine_hash() -> String {
    let platform = match std::env::consts::OS {
        "windows" => "win32",
        "macos" => "darwin",
        other => other,
    };
    let arch = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    let host = sysinfo::System::host_name().unwrap_or_default();
    let [computer, user] = ["COMPUTERNAME", "USERNAME"].map(|name| std::env::var(name).unwrap_or_default());
    sha256_hex(format!("{host}|{platform}|{arch}|{computer}|{user}"))[..12].into()
}
