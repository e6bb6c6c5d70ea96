//! The settings in force: the last config.toml that was good.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::Result;

use super::Proxy;
use crate::engine::trim::Trimmer;
use crate::store::config::Config;
use crate::store::config::trim::Preset;
use crate::store::{Home, calibration};
use crate::util::locked;

#[derive(Debug)]
pub struct Settings {
    pub config: Config,
    pub trimmer: Trimmer,
}

impl Settings {
    fn load(home: &Home, preset: Option<Preset>) -> Result<Arc<Self>> {
        let config = Config::load(home)?;
        Ok(Arc::new(Self { trimmer: Trimmer::new(&config.trim.resolved(home, preset)?)?, config }))
    }
}

/// Tells whether a file has changed. Times can be too coarse to tell two quick edits apart, hence the size.
type Stamp = Option<(SystemTime, u64)>;

pub struct LiveSettings(Mutex<Loaded>);

struct Loaded {
    settings: Arc<Settings>,
    error: Option<String>,
    /// Each with its stamp from before it was read.
    files: Vec<(PathBuf, Stamp)>,
}

fn stamp(path: &PathBuf) -> Stamp {
    std::fs::metadata(path).ok().and_then(|file| Some((file.modified().ok()?, file.len())))
}

/// A new calibration counts as a change, since it may bring another window.
fn watched(home: &Home) -> Vec<(PathBuf, Stamp)> {
    let stamped = |path| (PathBuf::clone(&path), stamp(&path));
    let mut files = vec![stamped(Config::path(home)), stamped(calibration::path(home))];
    files.extend(Config::load(home).map(|config| stamped(config.trim.page_path(home))));
    files
}

impl LiveSettings {
    pub fn load(home: &Home, preset: Option<Preset>) -> Result<Self> {
        let files = watched(home);
        Ok(Self(Mutex::new(Loaded { settings: Settings::load(home, preset)?, error: None, files })))
    }
}

impl Proxy {
    pub fn settings(&self) -> Arc<Settings> {
        let mut loaded = locked(&self.settings.0);
        if loaded.files.iter().any(|(path, known)| stamp(path) != *known) {
            loaded.files = watched(&self.home);
            match Settings::load(&self.home, self.options.preset) {
                Ok(settings) => {
                    (loaded.settings, loaded.error) = (settings, None);
                    self.journal.log("read the settings again");
                }
                Err(error) => {
                    self.journal.log(format!("keeping the last good settings: {error:#}"));
                    loaded.error = Some(format!("{error:#}"));
                }
            }
        }
        loaded.settings.clone()
    }

    /// Why the settings in force are not those in config.toml.
    pub fn config_error(&self) -> Option<String> {
        locked(&self.settings.0).error.clone()
    }
}
