//! Find model files, check the fit, start and stop a backend.

pub mod fit;
pub mod footprint;
pub mod gguf;
pub mod memory;
mod plan;
mod process;
pub mod scan;
mod start;
mod stop;

use std::path::{Path, PathBuf};

pub use plan::{Plan, Target};
pub use start::{Launched, Risky, start};
pub use stop::{Stopped, running, stop};

/// Expands a leading `~`, as a shell would have: config files, prompts and Windows have none.
pub fn with_user_folder(path: &Path) -> PathBuf {
    match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
        Some((rest, folder)) => folder.join(rest),
        None => path.to_owned(),
    }
}
