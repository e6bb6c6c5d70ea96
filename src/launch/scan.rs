//! Find GGUF models on disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::fit::{Fit, Load};
use super::footprint::Shape;
use super::gguf;
use super::memory::Memory;
use super::shell::typed_path;
use crate::store::config::launch::{CacheType, LaunchConfig};
use crate::store::shards::Shards;
use crate::util::has_extension;

/// Deep enough for `publisher/repository/quantisation/file` and the Hugging Face cache.
const DEPTH: usize = 4;
/// Entries looked at under one folder.
const MAX_ENTRIES: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Header(#[from] gguf::Error),
    #[error("it is {0}, not a model")]
    NotAModel(&'static str),
    #[error("its part {} is missing; download it into the same folder", .0.display())]
    MissingShard(PathBuf),
}

/// One model, which may be split over several files.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelFile {
    /// The first shard, which is the one that llama-server takes.
    pub path: PathBuf,
    /// The file's name without shard number and extension. It becomes the model's id.
    pub name: String,
    pub shards: u32,
    pub size_bytes: u64,
    pub architecture: String,
    pub native_context: Option<u32>,
    #[serde(skip)]
    shape: Option<Shape>,
}

impl ModelFile {
    /// Opens a model by any of its shards.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(path).map_err(gguf::Error::Io)?;
        let Shards { name, files } = Shards::of(&path);
        let first = files[0].clone();
        let size_bytes = files.iter().try_fold(0, |sum, file| match file.metadata() {
            Ok(metadata) if metadata.is_file() => Ok(sum + metadata.len()),
            Ok(_) => Err(Error::Header(gguf::Error::NotGguf)),
            Err(_) if *file != path => Err(Error::MissingShard(file.clone())),
            Err(error) => Err(Error::Header(error.into())),
        })?;
        let metadata = gguf::read(&first)?;
        let text = |key| metadata.get(key).and_then(Value::as_str);
        if matches!(text("general.type"), Some("adapter" | "imatrix")) {
            return Err(Error::NotAModel("an adapter or an importance matrix"));
        }
        let architecture =
            text("general.architecture").ok_or(gguf::Error::Damaged("it names no architecture"))?;
        if architecture == "clip" || name.to_lowercase().contains("mmproj") {
            return Err(Error::NotAModel("a vision projector"));
        }
        let native_context = (metadata.get(&format!("{architecture}.context_length")))
            .and_then(|context| u32::try_from(context.as_u64()?).ok().filter(|context| *context > 0));
        Ok(Self {
            path: first,
            name,
            shards: files.len() as u32,
            size_bytes,
            architecture: architecture.to_owned(),
            native_context,
            shape: Shape::from_metadata(|key| metadata.get(key)),
        })
    }

    /// The fit at `context`, capped to the native one as the server caps it, or at the largest that fits.
    pub fn fit(&self, context: Option<u32>, cache: CacheType, memory: &Memory) -> Fit {
        let (weights_bytes, native_context) = (self.size_bytes, self.native_context);
        let load = Load { weights_bytes, shape: self.shape.as_ref(), native_context, cache };
        match context {
            Some(context) => load.fit_at(context.min(native_context.unwrap_or(context)), memory),
            None => load.propose(memory),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scan {
    pub memory: Memory,
    pub searched: Vec<PathBuf>,
    /// Largest first.
    pub models: Vec<Found>,
    pub unreadable: Vec<Unreadable>,
}

#[derive(Debug, Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub file: ModelFile,
    pub fit: Fit,
}

#[derive(Debug, Serialize)]
pub struct Unreadable {
    pub path: PathBuf,
    pub reason: String,
}

/// Searches `folders`, or without any the configured and the usual ones.
pub fn scan(folders: &[PathBuf], context: Option<u32>, config: &LaunchConfig) -> Scan {
    let roots = match folders {
        [] => usual_folders(config),
        given => given.iter().map(|folder| (folder.clone(), DEPTH)).collect(),
    };
    let mut scan = Scan { memory: Memory::read(), searched: vec![], models: vec![], unreadable: vec![] };
    let mut seen = BTreeSet::new();
    for (root, depth) in roots {
        for path in gguf_files(&root, depth, &mut scan.unreadable) {
            let first = Shards::of(&path).files.swap_remove(0);
            if !seen.insert(first.canonicalize().unwrap_or(first)) {
                continue;
            }
            match ModelFile::open(&path) {
                Ok(file) => {
                    scan.models.push(Found { fit: file.fit(context, config.cache_type, &scan.memory), file })
                }
                Err(Error::NotAModel(_)) => {}
                Err(error) => scan.unreadable.push(Unreadable { path, reason: error.to_string() }),
            }
        }
        scan.searched.push(root);
    }
    scan.models.sort_by_key(|found| std::cmp::Reverse(found.file.size_bytes));
    scan
}

fn gguf_files(root: &Path, depth: usize, unreadable: &mut Vec<Unreadable>) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(root);
    let mut entries = walk.standard_filters(false).follow_links(true).max_depth(Some(depth)).build();
    let mut files: Vec<PathBuf> = (entries.by_ref().take(MAX_ENTRIES).flatten())
        .map(ignore::DirEntry::into_path)
        .filter(|path| has_extension(path, &["gguf"]))
        // macOS leaves a `._NAME` beside each file that it copies to a foreign disk.
        .filter(|path| {
            path.is_file() && !path.file_name().unwrap_or_default().to_string_lossy().starts_with("._")
        })
        .collect();
    if entries.next().is_some() {
        let reason = format!("only its first {MAX_ENTRIES} entries were searched; name a smaller folder");
        unreadable.push(Unreadable { path: root.to_owned(), reason });
    }
    files.sort();
    files
}

fn usual_folders(config: &LaunchConfig) -> Vec<(PathBuf, usize)> {
    const IN_HOME: [(&str, usize); 9] = [
        (".workbuddy/local-models/files", DEPTH),
        ("AI/models", DEPTH),
        ("models", DEPTH),
        (".lmstudio/models", DEPTH),
        (".cache/lm-studio/models", DEPTH),
        (".cache/llama.cpp", 1),
        ("Library/Caches/llama.cpp", 1),
        (".cache/huggingface/hub", DEPTH + 1),
        ("Downloads", 2),
    ];
    let home = std::env::home_dir();
    let app_data = std::env::var_os("LOCALAPPDATA").map(PathBuf::from);
    (config.model_dirs.iter().map(|folder| (typed_path(folder), DEPTH)))
        .chain(home.iter().flat_map(|home| IN_HOME.map(|(folder, depth)| (home.join(folder), depth))))
        .chain(
            app_data.iter().flat_map(|data| ["LM-Studio/models", "llama.cpp"].map(|f| (data.join(f), DEPTH))),
        )
        .filter(|(folder, _)| folder.is_dir())
        .collect()
}
