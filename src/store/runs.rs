//! Saved runs: one file of JSON lines each, with a header, the raw samples as they came, and the result.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Home, hinted, text};
use crate::util::locked;

/// In bytes.
const LONGEST_HEADER: u64 = 1 << 20;

/// What was measured. Two runs with equal headers are the same experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// `calibration`, `window`, `speed`, `tools` or `recall`.
    pub experiment: String,
    pub model: String,
    pub endpoint: String,
    pub digest: Option<String>,
    pub window: u32,
    pub seed: u64,
    pub settings: Value,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Line {
    Run {
        format: u32,
        started_at: String,
        #[serde(flatten)]
        header: Header,
    },
    Sample {
        key: String,
        data: Value,
    },
    Result {
        complete: bool,
        data: Value,
    },
}

/// A run as its file holds it.
#[derive(Clone, Debug)]
pub struct SavedRun {
    pub id: String,
    pub started_at: String,
    pub header: Header,
    /// False if it was interrupted or ran out of budget, so that the same command resumes it.
    pub complete: bool,
    /// What the command printed with `--json`.
    pub result: Option<Value>,
    pub samples: HashMap<String, Value>,
}

impl SavedRun {
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::read(path)?;
        // A line that a crash cut short is the only kind that doesn't parse.
        let mut lines = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        let Some(Line::Run { started_at, header, .. }) = lines.next() else {
            return Err(hinted(
                format!("{} is not a saved run", path.display()),
                "runs are in the home's runs/",
            ));
        };
        let id = id_of(path);
        let mut run = Self { id, started_at, header, complete: false, result: None, samples: HashMap::new() };
        for line in lines {
            match line {
                Line::Sample { key, data } => drop(run.samples.insert(key, data)),
                Line::Result { complete, data } => (run.complete, run.result) = (complete, Some(data)),
                Line::Run { .. } => {}
            }
        }
        Ok(run)
    }
}

fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn path_of(home: &Home, id: &str) -> PathBuf {
    home.join("runs").join(format!("{id}.jsonl"))
}

/// A saved run of which only the first line has been read, since a home may hold thousands.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedRun {
    pub id: String,
    pub started_at: String,
    #[serde(flatten)]
    pub header: Header,
    #[serde(skip)]
    path: PathBuf,
}

impl ListedRun {
    fn at(path: PathBuf) -> Option<Self> {
        let start = lines_of(&path, LONGEST_HEADER)?.next()?;
        let Line::Run { started_at, header, .. } = serde_json::from_str(&start).ok()? else { return None };
        Some(Self { id: id_of(&path), started_at, header, path })
    }

    pub fn read(&self) -> Result<SavedRun> {
        SavedRun::read(&self.path)
    }

    /// Nothing is added to a complete run, so its last line tells.
    pub fn is_complete(&self) -> bool {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        enum Ending {
            Result { complete: bool },
        }
        let last =
            lines_of(&self.path, u64::MAX).and_then(|lines| lines.filter(|line| !line.is_empty()).last());
        matches!(serde_json::from_str(&last.unwrap_or_default()), Ok(Ending::Result { complete: true }))
    }
}

fn lines_of(path: &Path, most_bytes: u64) -> Option<impl Iterator<Item = String> + use<>> {
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(File::open(path).ok()?);
    Some(BufReader::new(text.take(most_bytes)).lines().map_while(Result::ok))
}

/// Every saved run, oldest first.
pub fn list(home: &Home) -> Vec<ListedRun> {
    let files = fs::read_dir(home.join("runs")).into_iter().flatten().flatten();
    let mut runs: Vec<_> = files.filter_map(|file| ListedRun::at(file.path())).collect();
    runs.sort_by(|a, b| a.id.cmp(&b.id));
    runs
}

/// A run being written. The default one saves nothing.
#[derive(Debug, Default)]
pub struct Run {
    file: Option<Mutex<File>>,
    earlier: HashMap<String, Value>,
}

impl Run {
    /// Resumes the last run of this experiment if it is unfinished and no process has it; else starts one.
    pub fn resume_or_start(home: &Home, header: Header) -> Result<Self> {
        if let Some(listed) = list(home).into_iter().rfind(|run| run.header == header)
            && !listed.is_complete()
            && let Ok(last @ SavedRun { complete: false, .. }) = listed.read()
            && let Ok(mut file) = File::options().read(true).append(true).open(path_of(home, &last.id))
            && file.try_lock().is_ok()
        {
            file.write_all(b"\n").context("can't add to the saved run")?;
            return Ok(Self { file: Some(file.into()), earlier: last.samples });
        }
        Self::start(home, header)
    }

    pub fn start(home: &Home, header: Header) -> Result<Self> {
        home.check_writable()?;
        let now = jiff::Timestamp::now();
        let id = format!(
            "{}{:02x}-{}",
            now.strftime("%Y%m%d-%H%M%S-%3f"),
            rand::random::<u8>(),
            header.experiment
        );
        let create = || {
            fs::create_dir_all(home.join("runs"))?;
            let file = File::options().create_new(true).read(true).append(true).open(path_of(home, &id))?;
            file.lock().map(|()| file)
        };
        let file = create().with_context(|| format!("can't write to {}", home.join("runs").display()))?;
        let run = Self { file: Some(file.into()), earlier: HashMap::new() };
        run.append(&Line::Run { format: 1, started_at: format!("{now:.0}"), header })?;
        Ok(run)
    }

    /// How many samples an interrupted run left.
    pub fn resumed(&self) -> usize {
        self.earlier.len()
    }

    /// The sample saved under `key` by the interrupted run, else the one that `take` gives, saved at once.
    pub async fn sample<T: Serialize + DeserializeOwned, E: Into<anyhow::Error>>(
        &self,
        key: &str,
        take: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        if let Some(sample) = self.earlier(key) {
            return Ok(sample);
        }
        let sample = take.await.map_err(Into::into)?;
        self.save(key, &sample)?;
        Ok(sample)
    }

    /// The sample that the interrupted run saved under `key`.
    pub fn earlier<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.earlier.get(key)?).ok()
    }

    pub fn save(&self, key: &str, sample: &impl Serialize) -> Result<()> {
        self.append(&Line::Sample { key: key.into(), data: serde_json::to_value(sample)? })
    }

    pub fn finish(&self, result: &impl Serialize, complete: bool) -> Result<()> {
        self.append(&Line::Result { complete, data: serde_json::to_value(result)? })
    }

    fn append(&self, line: &Line) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let text = serde_json::to_string(line)? + "\n";
        locked(file)
            .write_all(text.as_bytes())
            .map_err(|error| hinted(format!("can't save the run: {error}"), "check that the disk has room"))
    }
}
