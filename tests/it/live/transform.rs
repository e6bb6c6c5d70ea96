//! `transform` on documents that other people wrote, and with a real model.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use dsh_bench::engine::transform::document::Format;
use serde_json::Value;

use super::{SMOL, Server, repo, turn};
use crate::support::Bench;
use crate::transform::properties::spliced;
use crate::transform::structure::structure;
use crate::transform::{README, echo, translate};

const FEWEST_REAL_FILES: usize = 200;
const MOST_PAGES: usize = 30;
const PAGE_BYTES: std::ops::Range<u64> = 3_000..30_000;

fn stdout(program: &str, args: &[&str]) -> String {
    let output = Command::new(program).args(args).current_dir(repo(".")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The README of each dependency, and an even sample of the toolchain's HTML docs where they are installed.
fn real_documents() -> BTreeMap<String, PathBuf> {
    let metadata =
        stdout("cargo", &["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let readmes = metadata["packages"].as_array().unwrap().iter().filter_map(|package| {
        let readme = Path::new(package["manifest_path"].as_str()?).with_file_name("README.md");
        Some((format!("{}.md", package["name"].as_str()?), readme)).filter(|(_, readme)| readme.is_file())
    });
    let docs = Path::new(stdout("rustc", &["--print", "sysroot"]).trim()).join("share/doc/rust/html");
    let walk = |part| {
        ignore::WalkBuilder::new(docs.join(part)).standard_filters(false).sort_by_file_name(Ord::cmp).build()
    };
    let is_page = |path: &PathBuf| {
        Format::of(path) == Some(Format::Html) && PAGE_BYTES.contains(&path.metadata().unwrap().len())
    };
    let pages = ["book", "std"].into_iter().flat_map(walk).flatten().map(ignore::DirEntry::into_path);
    let pages: Vec<_> = pages.filter(is_page).collect();
    let sample = pages.iter().step_by(pages.len().div_ceil(MOST_PAGES).max(1)).enumerate();
    readmes.chain(sample.map(|(number, page)| (format!("page-{number}.html"), page.clone()))).collect()
}

#[test]
#[ignore = "reads the sources of the dependencies and the toolchain's docs"]
fn real_documents_keep_every_byte_that_the_model_does_not_change() {
    let _turn = turn();
    let documents = real_documents();
    assert!(documents.len() >= FEWEST_REAL_FILES, "only {} documents", documents.len());
    let sim = echo();
    let bench = Bench::new(&sim);
    bench.config("[delegate]\nconcurrency = 4");
    for (name, path) in &documents {
        bench.write(format!("in/{name}"), fs::read(path).unwrap());
    }
    let receipt = bench.json(translate(&["in", "--out", "out"]));
    println!("{} files, {} requests", documents.len(), receipt["usage"]["requests"]);
    for name in documents.keys() {
        let source = bench.read(format!("in/{name}"));
        assert!(bench.read(format!("out/{name}")) == source, "{name} has changed");

        // Equal answers leave the source alone, so other words are needed to test the splicing.
        let format = Format::of(name.as_ref()).unwrap();
        let capitals = spliced(&source, format, str::to_ascii_uppercase).text;
        let (before, after) = (structure(&source, format), structure(&capitals, format));
        assert!(before.markup == after.markup, "the markup of {name} has changed");
        assert!(before.prose.eq_ignore_ascii_case(&after.prose), "the words of {name} have changed");
    }
}

#[test]
#[ignore = "needs Ollama and a model"]
fn a_tiny_model_damages_nothing() {
    let server = Server::ollama();
    let bench = Bench::at(&server.url());
    bench.write("README.md", README);
    let output = bench.run(translate(&["README.md", "--model", SMOL]));
    // This model mostly babbles, but that is its own affair: either end must leave the user with no damage.
    if output.code == Some(0) {
        let markup = |text: &str| structure(text, Format::Markdown).markup;
        assert_eq!(markup(&bench.read("README.local.md")), markup(README));
    } else {
        output.fails().says("most of the 5 segments of README.md failed");
        assert!(!bench.dir().join("README.local.md").exists());
    }
    assert_eq!(bench.read("README.md"), README);
}
