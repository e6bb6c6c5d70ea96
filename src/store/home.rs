//! Where everything is stored.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use etcetera::BaseStrategy;

use super::hinted;

const HINT: &str =
    "choose a folder that you can write to, on a disk with room, with `--home` or DSH_BENCH_HOME";
/// About what a calibration writes.
const ROOM_NEEDED: usize = 64 << 10;

/// The home folder. It need not exist until something is written.
#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    /// The folder that the user named, else the platform's data folder.
    pub fn locate(named: Option<PathBuf>) -> Result<Self> {
        let folder = match named.filter(|folder| !folder.as_os_str().is_empty()) {
            Some(folder) => std::path::absolute(folder)?,
            None => etcetera::base_strategy::choose_native_strategy()
                .map_err(|_| hinted("this account has no home folder", HINT))?
                .data_dir()
                .join("dsh-bench"),
        };
        Ok(Self(folder))
    }

    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// Fails now, so that minutes of measuring are not lost at the end.
    pub fn check_writable(&self) -> Result<()> {
        std::fs::create_dir_all(&self.0)
            .and_then(|()| tempfile::tempfile_in(&self.0)?.write_all(&vec![0; ROOM_NEEDED]))
            .map_err(|error| hinted(format!("can't write to {}: {error}", self.0.display()), HINT))
    }
}
