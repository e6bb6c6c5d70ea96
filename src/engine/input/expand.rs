//! From what the user typed to a list of files.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use ignore::WalkBuilder;
use indexmap::IndexSet;

use super::{Error, Skipped, Source};

/// The most files that one job reads.
pub const MAX_FILES: usize = 100_000;

/// Folders of other people's code, entered only when they are named.
const VENDORED: [&str; 2] = ["node_modules", "__pycache__"];

#[derive(Debug, Clone, Default)]
pub struct Listing {
    /// The folder that names are relative to.
    pub base: PathBuf,
    /// In the order given, each folder sorted by name, each file once.
    pub sources: IndexSet<Source>,
    pub skipped: Vec<Skipped>,
    /// What a walk leaves out by rule, such as hidden files.
    pub passed_over: Vec<Skipped>,
}

/// Lists the files that `paths` name: files, folders, globs, or `-` for standard input. Relative ones start at `base`.
///
/// `include` narrows folders and globs; without a `/` it is matched against the file's name. `.gitignore` is not
/// obeyed, because it usually lists the logs.
pub fn expand(base: &Path, paths: &[impl AsRef<Path>], include: Option<&str>) -> Result<Listing, Error> {
    let include = include.map(|glob| if glob.contains('/') { glob.into() } else { format!("**/{glob}") });
    let include = include.as_deref().map(matcher).transpose()?;
    let mut listing = Listing { base: base.into(), ..Listing::default() };
    for given in paths.iter().map(AsRef::as_ref) {
        let path: PathBuf = base.join(given).components().collect();
        if given == Path::new("-") {
            listing.sources.insert(Source::Stdin);
        } else if path.is_dir() {
            listing.walk(given, &path, None, include.as_ref())?;
        } else if path.exists() {
            listing.sources.insert(Source::File(path));
        } else {
            let (folder, glob) =
                split_glob(given).ok_or_else(|| Error::Missing(given.display().to_string()))?;
            let folder: PathBuf = base.join(folder).components().collect();
            listing.walk(given, &folder, Some(&matcher(&glob)?), include.as_ref())?;
        }
    }
    Ok(listing)
}

impl Listing {
    fn walk(
        &mut self,
        given: &Path,
        folder: &Path,
        glob: Option<&GlobMatcher>,
        include: Option<&GlobMatcher>,
    ) -> Result<(), Error> {
        let typed = glob.map_or("", |glob| glob.glob().glob());
        let depth = glob.filter(|_| !typed.contains("**")).map(|_| typed.split('/').count());
        let wants_hidden = typed.split('/').any(|part| part.starts_with('.'));
        let walker = WalkBuilder::new(folder)
            .standard_filters(false)
            .max_depth(depth)
            // A folder that is passed over is still met, so that it can be named.
            .filter_entry(move |entry| {
                entry.depth() < 2
                    || entry.path().parent().and_then(|path| rule_against(path, wants_hidden)).is_none()
            })
            .sort_by_file_name(Ord::cmp)
            .build();
        let mut found = false;
        for entry in walker {
            let path = match entry {
                Ok(entry) => entry.into_path(),
                Err(error) => {
                    self.skipped
                        .push(Skipped { file: given.display().to_string(), reason: error.to_string() });
                    continue;
                }
            };
            let relative = path.strip_prefix(folder).unwrap_or(&path);
            let matches = [glob, include].iter().flatten().all(|glob| glob.is_match(relative));
            if let Some(rule) = rule_against(&path, wants_hidden).filter(|_| path != folder) {
                if matches || (depth.is_none() && path.is_dir()) {
                    let file = Source::File(path).name(&self.base);
                    self.passed_over.push(Skipped { file, reason: rule.into() });
                }
            } else if matches && path.is_file() {
                // `is_file` also leaves out pipes and devices, which would never end.
                found = true;
                self.sources.insert(Source::File(path));
                if self.sources.len() > MAX_FILES {
                    return Err(Error::TooManyFiles(given.display().to_string()));
                }
            }
        }
        if found { Ok(()) } else { Err(Error::NoMatch(given.display().to_string())) }
    }
}

/// Why a walk leaves out this file or folder, if it does.
fn rule_against(path: &Path, wants_hidden: bool) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy();
    if name.starts_with('.') && !wants_hidden {
        Some("hidden")
    } else if VENDORED.contains(&&*name) {
        Some("not the project's own")
    } else {
        (path.is_symlink() && path.is_dir()).then_some("a link to a folder")
    }
}

fn matcher(glob: &str) -> Result<GlobMatcher, Error> {
    let glob = GlobBuilder::new(glob).literal_separator(true).case_insensitive(cfg!(windows)).build()?;
    Ok(glob.compile_matcher())
}

/// Splits a path before its first part with a wildcard. Windows shells leave globs to the program.
fn split_glob(path: &Path) -> Option<(PathBuf, String)> {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    let first = parts.iter().position(|part| part.contains(['*', '?', '[', '{']))?;
    Some((path.iter().take(first).collect(), parts[first..].join("/")))
}
