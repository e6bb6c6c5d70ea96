//! From a job's paths to its matching lines, streamed through the confinement.

use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::job::Collect;
use super::material::Material;
use super::{images, words};
use crate::engine::guard::Confinement;
use crate::engine::guard::secrets::LineMasker;
use crate::engine::input::{self, Listing, Place, Source};
use crate::store::hinted;

/// Reading looks for a cancellation once in so many lines.
const LINES_BETWEEN_CHECKS: u64 = 1 << 12;

pub struct Sources {
    listing: Arc<Listing>,
    confinement: Confinement,
    pattern: Option<Regex>,
    /// Images that were named one by one.
    pub images: Vec<PathBuf>,
    /// Material in memory, with its names.
    pub texts: Vec<(String, String)>,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub summary: input::Summary,
    /// Lines that are not blank and that match the pattern.
    pub matched: u64,
}

impl Sources {
    /// Finds the files, and refuses a forbidden path before anything is listed under it.
    pub fn list(collect: &Collect, confinement: &Confinement) -> Result<Self> {
        let pattern = collect
            .pattern
            .as_deref()
            .filter(|pattern| !pattern.is_empty())
            .map(Regex::new)
            .transpose()
            .map_err(|error| {
                let hint = r"escape a literal bracket as `\[`; `(?i)` ignores case; there is no look-around";
                hinted(
                    format!(
                        "the pattern is not a regular expression: {}",
                        words::clip(&error.to_string(), 300)
                    ),
                    hint,
                )
            })?;
        for path in &collect.paths {
            if path != Path::new("-") {
                confinement.resolve(path)?;
            } else if confinement.is_for_agent() {
                return Err(hinted("standard input can't be read here", "give a file, a folder or a glob"));
            }
        }
        let base = confinement.working_folder();
        let (images, paths): (Vec<_>, Vec<_>) = collect
            .paths
            .iter()
            .cloned()
            .partition(|path| images::media_type(path).is_some() && base.join(path).is_file());
        Ok(Self {
            listing: input::expand(base, &paths, collect.include.as_deref().filter(|glob| !glob.is_empty()))?
                .into(),
            confinement: confinement.clone(),
            pattern,
            images,
            texts: collect.text.iter().map(|text| ("text".into(), text.clone())).collect(),
        })
    }

    /// As [`Self::list`], but without what `.gitignore` lists: a search of code has no use for build output.
    pub fn list_code(collect: &Collect, confinement: &Confinement) -> Result<Self> {
        let named = if collect.paths.is_empty() && collect.text.is_none() {
            vec![".".into()]
        } else {
            collect.paths.clone()
        };
        let base = confinement.working_folder();
        let (folders, paths): (Vec<_>, Vec<_>) = named.into_iter().partition(|path| base.join(path).is_dir());
        let mut sources = Self::list(&Collect { paths, pattern: None, ..collect.clone() }, confinement)?;
        let listing = Arc::make_mut(&mut sources.listing);
        for folder in folders {
            let folder = confinement.resolve(&folder)?;
            let mut globs = ignore::overrides::OverrideBuilder::new(&folder);
            for glob in collect
                .include
                .as_deref()
                .filter(|glob| !glob.is_empty())
                .into_iter()
                .chain(["!node_modules/"])
            {
                globs.add(glob)?;
            }
            let mut walker = ignore::WalkBuilder::new(&folder);
            walker.require_git(false).overrides(globs.build()?).sort_by_file_name(Ord::cmp);
            let files =
                walker.build().flatten().map(ignore::DirEntry::into_path).filter(|path| path.is_file());
            listing.sources.extend(files.take(input::MAX_FILES + 1).map(Source::File));
            if listing.sources.len() > input::MAX_FILES {
                return Err(input::Error::TooManyFiles(folder.display().to_string()).into());
            }
        }
        Ok(sources)
    }

    pub fn has_text(&self) -> bool {
        !self.listing.sources.is_empty() || !self.texts.is_empty()
    }

    /// Folds every matching line into `state`, on a thread that stops when this future is dropped. The other lines
    /// go to `pass_over`.
    pub async fn read<S: Send + 'static>(
        self,
        mut state: S,
        mut push: impl FnMut(&mut S, &str, Place, &str) + Send + 'static,
        pass_over: fn(&mut S, &str, Place),
    ) -> Result<(S, Reading)> {
        let cancelled = CancellationToken::new();
        let _cancel_on_drop = cancelled.clone().drop_guard();
        let read = move || {
            let (mut matched, mut masker) = (0, LineMasker::default());
            let mut visit = |line: &str, place: Place, file: &str| {
                // Before the pattern, which may leave out the line that announces a secret.
                let line = masker.hide_announced(line);
                if !line.trim_start().is_empty()
                    && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(line))
                {
                    matched += 1;
                    push(&mut state, line, place, file);
                } else {
                    pass_over(&mut state, line, place);
                }
                let stops = place.line % LINES_BETWEEN_CHECKS == 1 && cancelled.is_cancelled();
                if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            let open = |path: &Path| self.confinement.open(path).map_err(io::Error::other);
            let mut summary = input::read(&self.listing, open, &mut visit)?;
            for (name, text) in &self.texts {
                summary.read(name, text.as_bytes(), &mut visit)?;
            }
            if summary.files.is_empty() {
                let skipped = summary
                    .skipped
                    .iter()
                    .take(3)
                    .map(|skipped| format!("; {}: {}", skipped.file, skipped.reason));
                let message = format!("there is no text to read{}", skipped.collect::<String>());
                return Err(hinted(message, "give a text file, plain or packed with gzip"));
            }
            Ok((state, Reading { summary, matched }))
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Holds the first `max_chars` characters, and only counts the rest. Also tells whether there was more.
    pub async fn hold(self, max_chars: usize) -> Result<(Material, bool, Reading)> {
        let push = move |(material, chars): &mut (Material, usize), line: &str, place: Place, file: &str| {
            if *chars <= max_chars {
                material.push(file, place.line, line);
                *chars += line.trim_end().chars().count() + 1;
            }
        };
        let ((mut material, _), reading) = self.read((Material::default(), 0), push, |_, _, _| {}).await?;
        let is_cut =
            material.truncate(max_chars) || super::material::count_places(material.lines()) < reading.matched;
        Ok((material, is_cut, reading))
    }
}
