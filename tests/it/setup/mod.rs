//! `route --apply`, `setup`, `doctor` and config.toml.

mod apply;
mod config;
mod doctor;
mod standby;
mod wizard;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use dsh_bench::dsh::patch::Patch;

use crate::sim::Sim;
use crate::support::{Bench, free_port};

/// Every file and folder under `root`, with its content.
pub fn snapshot(root: &Path) -> BTreeMap<PathBuf, Option<String>> {
    let entries = ignore::WalkBuilder::new(root).standard_filters(false).build().flatten();
    entries.map(|entry| (entry.path().to_owned(), std::fs::read_to_string(entry.path()).ok())).collect()
}

/// A user with DSH's home in its usual place, and a port for the proxy.
struct Desk {
    bench: Bench,
    proxy: String,
}

impl Desk {
    fn new(sim: &Sim) -> Self {
        let desk = Self { bench: Bench::new(sim), proxy: format!("127.0.0.1:{}", free_port()) };
        desk.install("0.1.0-rc.8", &["dsh-mcp-client"]);
        desk
    }

    fn install(&self, version: &str, packages: &[&str]) {
        let scope = "profiles/node_modules/@deepseek-ai";
        self.write(&format!("{scope}/dsh/package.json"), &format!(r#"{{"version": "{version}"}}"#));
        packages.iter().for_each(|name| self.write(&format!("{scope}/{name}/package.json"), "{}"));
    }

    fn dsh(&self) -> PathBuf {
        self.bench.user_home().join(".dsh")
    }

    fn write(&self, path: &str, content: &str) {
        self.bench.write(self.dsh().join(path), content);
    }

    fn write_patch(&self, profile: &str, content: &str) {
        self.write(&format!("profiles/{profile}/cordis.patch.yml"), content);
    }

    fn patch(&self, profile: &str) -> Patch {
        Patch::read(&self.dsh().join("profiles").join(profile).join("cordis.patch.yml")).unwrap()
    }

    /// The arguments of a `setup` that does not calibrate.
    fn setup<'a>(&'a self, more: &[&'a str]) -> Vec<&'a str> {
        [&["setup", "--no-calibrate", "--listen", &self.proxy], more].concat()
    }
}
