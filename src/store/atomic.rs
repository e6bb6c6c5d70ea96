//! Writes that leave either the old file or the new one, whatever happens.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{hinted, text};

/// Replaces `path`, keeping its permissions and any symlink to it. A new file gets the usual permissions.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), 0o666, File::sync_all).map_err(|error| failed(path, &error))
}

/// As `write`, but a new file is for its owner alone.
pub fn write_private(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), 0o600, File::sync_all).map_err(|error| failed(path, &error))
}

/// As `write`, without waiting for the disk: it is safe from a killed process, but a power cut may empty the file.
pub fn write_unsynced(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, bytes.as_ref(), 0o666, |_| Ok(())).map_err(|error| failed(path, &error))
}

/// Keeps other processes from changing `path` until the returned file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let mut name = path.as_os_str().to_owned();
    name.push(".lock");
    let take = || {
        fs::create_dir_all(folder_of(path))?;
        let file = File::options().create(true).append(true).read(true).open(&name)?;
        file.lock().map(|()| file)
    };
    take().map_err(|error| failed(path, &error))
}

/// Reads, changes and writes a file under its lock. `change` gets `None` for a missing file.
pub fn update(path: &Path, change: impl FnOnce(Option<String>) -> Result<String>) -> Result<()> {
    let _held = lock(path)?;
    write(path, change(text::read_if_present(path)?)?)
}

/// A JSON file, or the default where there is none.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    parse_json(path, text::read_if_present(path)?)
}

/// `update` for a JSON file. One that doesn't parse is never overwritten.
pub fn update_json<T: Serialize + DeserializeOwned + Default>(
    path: &Path,
    change: impl FnOnce(&mut T) -> Result<()>,
) -> Result<()> {
    update(path, |text| {
        let mut value = parse_json(path, text)?;
        change(&mut value)?;
        Ok(serde_json::to_string_pretty(&value)? + "\n")
    })
}

fn parse_json<T: DeserializeOwned + Default>(path: &Path, text: Option<String>) -> Result<T> {
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| {
        hinted(
            format!("{} doesn't parse: {error}", path.display()),
            "the file was left as it is; correct it, or move it away to start afresh",
        )
    })
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn replace(
    path: &Path,
    bytes: &[u8],
    new_file_mode: u32,
    sync: fn(&File) -> io::Result<()>,
) -> io::Result<()> {
    let target = fs::canonicalize(path).unwrap_or_else(|_| PathBuf::from(path));
    let folder = folder_of(&target);
    fs::create_dir_all(folder)?;
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(new_file_mode));
    #[cfg(not(unix))]
    let _ = new_file_mode;
    let mut file = builder.prefix(".dsh-bench-").tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(&target) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(bytes)?;
    sync(file.as_file())?;
    file.persist(&target).map(drop).map_err(|error| error.error)
}

fn failed(path: &Path, error: &io::Error) -> anyhow::Error {
    hinted(
        format!("can't write {}: {error}", path.display()),
        "check that the folder is writable and that the disk has room",
    )
}
