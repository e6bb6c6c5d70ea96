//! Which files a job may touch. DSH runs MCP tools without approval and outside its sandbox, so the
//! limit has to be ours.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::store::config::guard::GuardConfig;

const DENIED: &[&str] = &[
    ".env",
    ".env.*",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "id_rsa*",
    "id_ecdsa*",
    "id_ed25519*",
    ".credentials*",
    ".git-credentials",
    ".netrc",
    "secrets/",
    ".git/",
    ".ssh/",
    ".aws/",
];

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "`{path}` is outside the working folder; to allow it, add its folder to `guard.allow_roots` in config.toml"
    )]
    Outside { path: PathBuf },
    #[error(
        "`{path}` is refused, since the working folder is a home folder or a drive's root; start in a \
         project's folder, or add the folder to `guard.allow_roots` in config.toml"
    )]
    NoRoot { path: PathBuf },
    #[error(
        "`{path}` is on the deny list (`{rule}`); to allow it, add `!{rule}` to `guard.deny` in config.toml"
    )]
    Denied { path: PathBuf, rule: String },
    #[error("`{path}` is not a regular file")]
    NotAFile { path: PathBuf },
    #[error("can't open `{path}`: {reason}")]
    Io { path: PathBuf, reason: io::Error },
    #[error("`guard.deny` in config.toml has a bad pattern: {0}")]
    BadRule(ignore::Error),
}

impl Refusal {
    fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |reason| Self::Io { path: path.to_owned(), reason }
    }
}

/// The folders that a job may use and the names that it may not. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Confinement {
    working: PathBuf,
    /// `None` where the user typed the paths, and may name any folder.
    roots: Option<Arc<[Root]>>,
    denied: Arc<Gitignore>,
}

#[derive(Debug)]
struct Root {
    path: PathBuf,
    dir: Dir,
}

impl Root {
    fn open(path: &Path) -> Result<Self, Refusal> {
        let real = dunce::canonicalize(path).map_err(Refusal::io(path))?;
        let dir = Dir::open_ambient_dir(&real, ambient_authority()).map_err(Refusal::io(path))?;
        Ok(Self { path: real, dir })
    }
}

impl Confinement {
    /// For paths that an agent chooses: the working folder and the configured roots.
    pub fn agent(working: &Path, config: &GuardConfig) -> Result<Self, Refusal> {
        Self::agent_with_home(working, config, std::env::home_dir().as_deref())
    }

    fn agent_with_home(working: &Path, config: &GuardConfig, home: Option<&Path>) -> Result<Self, Refusal> {
        let open = Self::user(working, config)?;
        let home = home.and_then(|home| dunce::canonicalize(home).ok());
        let too_wide = open.working.parent().is_none()
            || home.as_ref().is_some_and(|home| home.starts_with(&open.working));
        let mut roots = if too_wide { Vec::new() } else { vec![Root::open(&open.working)?] };
        // A configured root on an unplugged drive must not stop work in the others.
        roots.extend(config.allow_roots.iter().filter_map(|root| {
            let root = match (root.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => open.working.join(root),
            };
            Root::open(&root).ok()
        }));
        Ok(Self { roots: Some(roots.into()), ..open })
    }

    /// For paths that the user typed: any folder, but no name on the deny list.
    pub fn user(working: &Path, config: &GuardConfig) -> Result<Self, Refusal> {
        let mut rules = GitignoreBuilder::new(".");
        rules.case_insensitive(true).map_err(Refusal::BadRule)?;
        for rule in DENIED.iter().copied().chain(config.deny.iter().map(String::as_str)) {
            rules.add_line(None, rule).map_err(Refusal::BadRule)?;
        }
        Ok(Self {
            working: dunce::canonicalize(working).map_err(Refusal::io(working))?,
            roots: None,
            denied: Arc::new(rules.build().map_err(Refusal::BadRule)?),
        })
    }

    pub fn is_for_agent(&self) -> bool {
        self.roots.is_some()
    }

    pub fn working_folder(&self) -> &Path {
        &self.working
    }

    /// The absolute path with every link followed, if it is permitted. It need not exist yet.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, Refusal> {
        let named = self.working.join(path);
        // Merely looking at `\\host\share` makes Windows send the user's credentials to that host.
        if self.is_foreign_share(&named) {
            return Err(Refusal::Outside { path: path.to_owned() });
        }
        let real = match real_path(&named) {
            // A shell's `<(command)` is a link to a pipe, which has no path.
            Err(_) if !self.is_for_agent() && named.exists() => named.clone(),
            real => real.map_err(Refusal::io(path))?,
        };
        if let Some(roots) = &self.roots
            && self.root_of(&real).is_none()
        {
            let path = path.to_owned();
            let working_is_root = roots.iter().any(|root| root.path == self.working);
            return Err(if working_is_root { Refusal::Outside { path } } else { Refusal::NoRoot { path } });
        }
        // A link named `.env` is as private as a link to one.
        let is_dir = real.is_dir();
        let name = named.file_name().map(Path::new);
        match self.denying_rule(&real, is_dir).or_else(|| self.denying_rule(name?, is_dir)) {
            Some(rule) => Err(Refusal::Denied { path: path.to_owned(), rule }),
            None => Ok(real),
        }
    }

    /// Opens a permitted file for reading. A link swapped in after the check can't lead outside.
    pub fn open(&self, path: &Path) -> Result<File, Refusal> {
        let real = self.resolve(path)?;
        // Opening a pipe would wait for ever.
        if self.is_for_agent() && !real.metadata().map_err(Refusal::io(path))?.is_file() {
            return Err(Refusal::NotAFile { path: path.to_owned() });
        }
        match self.root_of(&real) {
            Some((root, inside)) => root.dir.open(inside).map(cap_std::fs::File::into_std),
            None => File::open(&real),
        }
        .map_err(Refusal::io(path))
    }

    /// A path as results show it: relative to the working folder where it is inside.
    pub fn display(&self, path: &Path) -> String {
        let shown = path.strip_prefix(&self.working).unwrap_or(path).to_string_lossy();
        shown.replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// The innermost root that holds `real`, and the path below it.
    fn root_of<'a>(&self, real: &'a Path) -> Option<(&Root, &'a Path)> {
        let roots = self.roots.as_deref()?.iter();
        roots
            .filter_map(|root| Some((root, real.strip_prefix(&root.path).ok()?)))
            .min_by_key(|(_, inside)| inside.as_os_str().len())
    }

    fn is_foreign_share(&self, path: &Path) -> bool {
        let (Some(roots), Some(first @ Component::Prefix(prefix))) = (&self.roots, path.components().next())
        else {
            return false;
        };
        let is_disk =
            matches!(prefix.kind(), std::path::Prefix::Disk(_) | std::path::Prefix::VerbatimDisk(_));
        !is_disk && !roots.iter().any(|root| root.path.components().next() == Some(first))
    }

    /// Folders above the working folder or a root don't count: the user chose to work there.
    fn denying_rule(&self, path: &Path, is_dir: bool) -> Option<String> {
        let below = self.root_of(path).map(|(_, inside)| inside);
        let below = below.or_else(|| path.strip_prefix(&self.working).ok()).unwrap_or(path);
        let names: PathBuf = below.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        match self.denied.matched_path_or_any_parents(&names, is_dir) {
            ignore::Match::Ignore(rule) => Some(rule.original().to_owned()),
            _ => None,
        }
    }
}

/// Follows links in the part of `path` that exists, and appends the names that don't.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut missing = None;
    for existing in path.ancestors() {
        match dunce::canonicalize(existing) {
            Ok(real) => {
                let rest = path.components().skip(existing.components().count());
                return Ok(rest.fold(real, |real, name| real.join(name)));
            }
            // Where a dangling link or a `..` below a missing folder will lead is not known yet.
            Err(error) if existing.is_symlink() || existing.file_name().is_none() => return Err(error),
            Err(error) => missing = Some(error),
        }
    }
    Err(missing.unwrap_or_else(|| io::ErrorKind::NotFound.into()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn tree() -> tempfile::TempDir {
        let top = tempfile::tempdir().unwrap();
        for file in ["work/a.log", "work/.ENV", "work/sub/secrets/b.txt", "work/.env.example", "other/c.log"]
        {
            let path = top.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "text").unwrap();
        }
        top
    }

    fn agent(top: &Path, config: &GuardConfig) -> Confinement {
        Confinement::agent(&top.join("work"), config).unwrap()
    }

    #[test]
    fn an_agent_stays_inside_the_working_folder_and_the_roots() {
        let top = tree();
        let confined = agent(top.path(), &GuardConfig::default());
        assert!(confined.open(Path::new("sub/../a.log")).is_ok());
        assert!(confined.resolve(Path::new("new/out.md")).unwrap().ends_with("work/new/out.md"));
        assert!(confined.resolve(Path::new("new/../../other/out.md")).is_err());
        for outside in [PathBuf::from("../other/c.log"), top.path().join("other/missing.log")] {
            assert!(matches!(confined.open(&outside), Err(Refusal::Outside { .. })));
        }
        let config = GuardConfig { allow_roots: vec![top.path().join("other")], ..GuardConfig::default() };
        assert!(agent(top.path(), &config).open(Path::new("../other/c.log")).is_ok());
    }

    #[test]
    fn denied_names_are_refused_in_any_case_and_at_any_depth() {
        let top = tree();
        let config =
            GuardConfig { deny: vec!["!.env.example".into(), "a.*".into()], ..GuardConfig::default() };
        for confined in
            [agent(top.path(), &config), Confinement::user(&top.path().join("work"), &config).unwrap()]
        {
            for denied in [".ENV", "sub/secrets/b.txt", "sub/secrets", "a.log"] {
                assert!(
                    matches!(confined.resolve(Path::new(denied)), Err(Refusal::Denied { .. })),
                    "{denied}"
                );
            }
            assert!(confined.open(Path::new(".env.example")).is_ok());
        }
    }

    #[test]
    fn a_home_folder_and_what_is_above_it_are_no_roots() {
        let top = tree();
        let home = top.path().join("work");
        for working in [&home, top.path()] {
            let confined =
                Confinement::agent_with_home(working, &GuardConfig::default(), Some(&home)).unwrap();
            let refusal = confined.open(&home.join("a.log")).unwrap_err();
            assert!(matches!(refusal, Refusal::NoRoot { .. }));
            assert!(refusal.to_string().contains("guard.allow_roots"));
        }
        let config = GuardConfig { allow_roots: vec!["~".into()], ..GuardConfig::default() };
        assert!(
            Confinement::agent_with_home(&home, &config, Some(&home))
                .unwrap()
                .open(Path::new("a.log"))
                .is_ok()
        );
    }

    #[cfg(unix)]
    #[test]
    fn links_lead_neither_outside_nor_to_a_denied_name() {
        let top = tree();
        let links =
            [("../other", "out"), (".ENV", "plain.txt"), ("../other/new", "dangling"), ("a.log", "b.log")];
        for (target, link) in links {
            std::os::unix::fs::symlink(target, top.path().join("work").join(link)).unwrap();
        }
        let confined = agent(top.path(), &GuardConfig::default());
        assert!(matches!(confined.open(Path::new("out/c.log")), Err(Refusal::Outside { .. })));
        assert!(matches!(confined.resolve(Path::new("out/new.md")), Err(Refusal::Outside { .. })));
        assert!(matches!(confined.open(Path::new("plain.txt")), Err(Refusal::Denied { .. })));
        assert!(confined.resolve(Path::new("dangling")).is_err());
        assert!(confined.open(Path::new("b.log")).is_ok());
    }
}
