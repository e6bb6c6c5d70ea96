//! Which files a job reads, and where the result for each goes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use super::document::Format;
use super::job::{Files, Job, Out};
use super::saved::{MAX_DOCUMENT_BYTES, too_large};
use crate::engine::delegate::Setting;
use crate::engine::guard::Confinement;
use crate::engine::input::{self, Skipped, Source};
use crate::store::hinted;
use crate::util::has_extension;

const MAX_DOCUMENTS: usize = 5_000;
const MAX_DOCUMENTS_BYTES: u64 = 256 << 20;
const MAX_COPIES: usize = 20_000;
const MAX_COPIES_BYTES: u64 = 4 << 30;
pub(super) const MAX_COPY_BYTES: u64 = 256 << 20;

/// Text files that programs read.
const NOT_PROSE: [&str; 5] = ["robots", "requirements", "constraints", "cmakelists", "ads"];
const IMAGES: [&str; 7] = ["png", "jpg", "jpeg", "gif", "svg", "webp", "avif"];

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub source: PathBuf,
    pub output: PathBuf,
    pub format: Format,
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    pub documents: Vec<Entry>,
    /// What the documents of a folder need beside them.
    pub copies: Vec<Entry>,
    pub skipped: Vec<Skipped>,
}

enum Layout {
    Beside,
    File(PathBuf),
    /// Each file has the place in `folder` that it has in `base`.
    Tree {
        base: PathBuf,
        folder: PathBuf,
    },
}

impl Plan {
    pub fn make(job: &Job, files: &Files, setting: &Setting) -> Result<Self> {
        let confinement = setting.confinement;
        let given =
            files.paths.iter().map(|path| confinement.resolve(path)).collect::<Result<Vec<_>, _>>()?;
        let listing = input::expand(confinement.working_folder(), &given, files.include.as_deref())?;
        let found = listing.sources.into_iter().filter_map(|source| match source {
            Source::File(path) => Some(path),
            Source::Stdin => None,
        });
        let mut found: Vec<_> = found.collect();
        let layout = Layout::choose(files, &given, &found, setting)?;
        let named: HashSet<_> = given.iter().collect();
        let results: HashSet<_> = found.iter().map(|path| Layout::Beside.output(path, job)).collect();
        found.retain(|path| match &layout {
            Layout::Tree { folder, base } if path.starts_with(folder) && !base.starts_with(folder) => false,
            _ => !results.contains(path),
        });

        let is_site = found.iter().any(|path| Format::of(path) == Some(Format::Html));
        let mut plan = Self { skipped: listing.skipped, ..Self::default() };
        let mut sources = HashSet::new();
        for source in found {
            let name = confinement.display(&source);
            let bytes = match confinement.resolve(&source) {
                Ok(real) => {
                    sources.insert(real);
                    source.metadata()?.len()
                }
                Err(refusal) => {
                    plan.skipped.push(Skipped { file: name, reason: refusal.to_string() });
                    continue;
                }
            };
            let format = format_for(job, &source, named.contains(&source), &name)?;
            let output = confinement.resolve(&layout.output(&source, job))?;
            let is_needed =
                matches!(layout, Layout::Tree { .. }) && (is_site || has_extension(&source, &IMAGES));
            let is_empty = bytes == 0 && !named.contains(&source);
            let entry = Entry { source, output, format: format.unwrap_or(Format::Text), bytes };
            let mut skip =
                |reason: &str| plan.skipped.push(Skipped { file: name.clone(), reason: reason.into() });
            if format.is_some() && !is_empty {
                plan.documents.push(entry);
            } else if !is_needed || !job.task.keeps_document() {
                skip(if is_empty { "empty" } else { "not a document" });
            } else if bytes > MAX_COPY_BYTES {
                skip("too large to copy");
            } else {
                plan.copies.push(entry);
            }
        }
        plan.check_sizes(job, confinement)?;
        plan.check_outputs(&sources, confinement)?;
        Ok(plan)
    }

    fn check_sizes(&self, job: &Job, confinement: &Confinement) -> Result<()> {
        if self.documents.is_empty() {
            let hint = "name Markdown, HTML or text files; `--format` says how to read others";
            return Err(hinted("there is no document to work on", hint));
        }
        let is_held = job.task.keeps_document();
        if let Some(entry) = self.documents.iter().find(|entry| is_held && entry.bytes > MAX_DOCUMENT_BYTES) {
            return Err(too_large(&confinement.display(&entry.source)));
        }
        for (what, entries, most, most_bytes) in [
            ("documents", &self.documents, MAX_DOCUMENTS, MAX_DOCUMENTS_BYTES),
            ("files to copy", &self.copies, MAX_COPIES, MAX_COPIES_BYTES),
        ] {
            let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
            if entries.len() > most || (is_held && bytes > most_bytes) {
                let (count, size, most_size) = (entries.len(), bytes >> 20, most_bytes >> 20);
                return Err(hinted(
                    format!("there are {count} {what} of {size} MiB; a job takes {most} and {most_size} MiB"),
                    "name a smaller folder, or pick files with `--include`",
                ));
            }
        }
        Ok(())
    }

    fn check_outputs(&self, sources: &HashSet<PathBuf>, confinement: &Confinement) -> Result<()> {
        let mut outputs = HashSet::new();
        for Entry { output, .. } in self.documents.iter().chain(&self.copies) {
            let clash = match (sources.contains(output), outputs.insert(output)) {
                (true, _) => "is a source, and a source is never overwritten",
                (_, false) => "would be the output of two sources",
                _ => continue,
            };
            return Err(hinted(
                format!("{} {clash}", confinement.display(output)),
                "name another output with `--out`",
            ));
        }
        Ok(())
    }
}

/// How to read a file, if it is a document. One that was found in a folder has to look like one.
fn format_for(job: &Job, source: &Path, is_named: bool, name: &str) -> Result<Option<Format>> {
    let known = Format::of(source);
    if !job.task.keeps_document() {
        return Ok((is_named || !has_extension(source, &IMAGES))
            .then(|| job.format.or(known).unwrap_or(Format::Text)));
    }
    if !is_named {
        let stem = source.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let is_data =
            known == Some(Format::Text) && NOT_PROSE.contains(&stem.split('-').next().unwrap_or_default());
        return Ok(job.format.or(known).filter(|_| !is_data));
    }
    let format = job.format.or(known).or(source.extension().is_none().then_some(Format::Text));
    let unknown = || {
        let hint = "if all of it is prose, give `--format text`; the model would reword code and data too";
        hinted(format!("{name} is not Markdown, HTML or plain text"), hint)
    };
    format.map(Some).ok_or_else(unknown)
}

impl Layout {
    fn choose(files: &Files, given: &[PathBuf], found: &[PathBuf], setting: &Setting) -> Result<Self> {
        let confinement = setting.confinement;
        let folders: Vec<_> = given.iter().map(PathBuf::as_path).filter(|path| path.is_dir()).collect();
        let named = match &files.out {
            Out::Beside if folders.is_empty() => return Ok(Self::Beside),
            Out::Beside => None,
            Out::Folder(folder) => folder.as_ref(),
            Out::Path(path) => {
                let real = confinement.resolve(path)?;
                let names_folder = real.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator);
                let names_file = real.is_file() || (path.extension().is_some() && !names_folder);
                if names_file && folders.is_empty() && found.len() == 1 {
                    return Ok(Self::File(real));
                }
                Some(path)
            }
        };
        let folder = confinement.resolve(named.unwrap_or(&setting.config.transform.out_dir))?;
        if folder.is_file() {
            let message =
                format!("{} is a file, and these results need a folder", confinement.display(&folder));
            return Err(hinted(message, "name a folder with `--out`"));
        }
        let shared = common_folder(folders.into_iter().chain(found.iter().filter_map(|path| path.parent())));
        // The configured folder collects many jobs, so there a file keeps its whole path.
        let working = confinement.working_folder();
        let base = if named.is_none() && shared.starts_with(working) { working.into() } else { shared };
        Ok(Self::Tree { base, folder })
    }

    fn output(&self, source: &Path, job: &Job) -> PathBuf {
        let other_extension = job.task.extension().filter(|extension| !has_extension(source, &[extension]));
        // The source's extension stays in the name, so that `a.log` and `a.txt` don't share a result.
        let mut name = OsString::from(source.file_name().unwrap_or_default());
        name.push(other_extension.map(|extension| format!(".{extension}")).unwrap_or_default());
        let renamed = source.with_file_name(name);
        match self {
            Self::File(path) => path.clone(),
            Self::Beside => {
                let mut extension = OsString::from("local");
                extension.extend(renamed.extension().into_iter().flat_map(|last| [".".as_ref(), last]));
                renamed.with_extension(extension)
            }
            Self::Tree { base, folder } => {
                let parts = renamed.components().skip(base.components().count());
                folder.join(parts.filter(|part| matches!(part, Component::Normal(_))).collect::<PathBuf>())
            }
        }
    }
}

fn common_folder<'a>(folders: impl Iterator<Item = &'a Path>) -> PathBuf {
    let shared =
        |a: &'a Path, b: &Path| a.ancestors().find(|above| b.starts_with(above)).unwrap_or(Path::new(""));
    folders.reduce(shared).unwrap_or(Path::new("")).into()
}
