//! The files of one GGUF model: `NAME.gguf`, or `NAME-00001-of-0000N.gguf` and the rest.

use std::path::{Path, PathBuf};

use regex::regex;

pub struct Shards {
    /// Without shard number and extension.
    pub name: String,
    /// In order, and at least one.
    pub files: Vec<PathBuf>,
}

impl Shards {
    /// From any one of the files.
    pub fn of(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let split = regex!("^(.*)-[0-9]{5}-of-([0-9]{5})$").captures(&stem).and_then(|parts| {
            let (_, [name, count]) = parts.extract();
            Some((name, count.parse::<u16>().ok().filter(|&count| count > 0)?))
        });
        let Some((name, count)) = split else {
            return Self { name: stem.to_string(), files: vec![path.into()] };
        };
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let file = |number| path.with_file_name(format!("{name}-{number:05}-of-{count:05}.{extension}"));
        Self { name: name.into(), files: (1..=count).map(file).collect() }
    }
}
