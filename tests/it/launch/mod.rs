//! `scan`, `launch` and `stop`.

mod scan;
#[cfg(unix)]
mod servers;

use std::path::{Path, PathBuf};

use crate::support::Bench;

/// The header of a model whose KV cache takes 4 KiB a token and layer.
pub fn gguf(architecture: &str, layers: u32, context: u32) -> Vec<u8> {
    let string = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    let numbers = [
        ("block_count", layers),
        ("context_length", context),
        ("embedding_length", 1024),
        ("attention.head_count", 8),
    ];
    let mut bytes = [&b"GGUF\x03\0\0\0"[..], &0u64.to_le_bytes(), &5u64.to_le_bytes()].concat();
    bytes.extend([string("general.architecture"), vec![8, 0, 0, 0], string(architecture)].concat());
    for (key, value) in numbers {
        bytes.extend(
            [string(&format!("{architecture}.{key}")), vec![4, 0, 0, 0], value.to_le_bytes().into()].concat(),
        );
    }
    bytes
}

pub fn small_model(bench: &Bench, path: impl AsRef<Path>) -> PathBuf {
    bench.write(path, gguf("llama", 1, 8192))
}
