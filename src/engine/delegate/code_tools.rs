//! read, grep and glob over files in memory. They forgive the slips of a small model.

use globset::Glob;
use regex::{Regex, RegexBuilder};

use super::material::{Line, Material};
use super::words;

const READ_LINES: usize = 80;
const LINES_BEFORE: u64 = 5;
const RESEMBLING_LINES: usize = 15;

pub struct Tree<'a> {
    lines: &'a [Line],
    files: Vec<&'a [Line]>,
}

impl<'a> Tree<'a> {
    pub fn new(material: &'a Material) -> Self {
        let lines = material.lines();
        Self { lines, files: lines.chunk_by(|a, b| a.file == b.file).collect() }
    }

    /// The names of at most `most` matching files, on one line.
    pub fn glob(&self, pattern: &str, most: usize) -> String {
        let Ok(glob) = Glob::new(&format!("**/{}", pattern.trim().trim_start_matches("./"))) else {
            return String::new();
        };
        let glob = glob.compile_matcher();
        let names: Vec<_> =
            self.files.iter().map(|file| &*file[0].file).filter(|name| glob.is_match(name)).collect();
        let more = if names.len() > most { format!(" ({} more)", names.len() - most) } else { String::new() };
        names[..names.len().min(most)].join(" ") + &more
    }

    /// Lines that match as a regular expression, or else as plain text, in any case.
    pub fn grep(&self, pattern: &str) -> Vec<&'a Line> {
        let matching = |regex: Regex| -> Vec<_> {
            self.lines.iter().filter(|line| regex.is_match(&line.text)).collect()
        };
        let forms = [pattern.to_owned(), regex::escape(pattern.trim_matches(['"', '\'', '`']))];
        let regexes = forms
            .iter()
            .filter(|form| !form.is_empty())
            .filter_map(|form| RegexBuilder::new(form).case_insensitive(true).build().ok());
        regexes.map(matching).find(|lines| !lines.is_empty()).unwrap_or_default()
    }

    /// The start of a file, or the part around `file:line`.
    pub fn read(&self, argument: &str) -> Vec<&'a Line> {
        let argument = argument.trim().replace('\\', "/");
        let at = argument
            .rsplit_once(':')
            .and_then(|(name, line)| Some((name, line.split('-').next()?.parse::<u64>().ok()?)));
        let (name, line) = at.unwrap_or((&argument, 1));
        let name = name.trim_start_matches("./");
        let exact = self.files.iter().find(|file| &*file[0].file == name);
        let file =
            exact.or_else(|| self.files.iter().find(|file| file[0].file.ends_with(&format!("/{name}"))));
        let lines = file.into_iter().copied().flatten();
        lines.skip_while(|other| other.line < line.saturating_sub(LINES_BEFORE)).take(READ_LINES).collect()
    }

    /// The lines that have the most of the rare words of `text`.
    pub fn resembling(&self, text: &str) -> Vec<&'a Line> {
        let mut scores = vec![0.0; self.lines.len()];
        for stem in words::stems(text).iter().filter(|stem| stem.len() > 3) {
            let pattern = RegexBuilder::new(stem.trim_end_matches('s')).case_insensitive(true).build();
            let Ok(pattern) = pattern else { continue };
            let holders: Vec<_> =
                (0..self.lines.len()).filter(|&index| pattern.is_match(&self.lines[index].text)).collect();
            let rarity = (self.lines.len() as f64 / holders.len() as f64).ln_1p();
            holders.into_iter().for_each(|index| scores[index] += rarity);
        }
        let mut scored: Vec<_> =
            scores.into_iter().zip(self.lines).filter(|&(score, _)| score > 0.0).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().take(RESEMBLING_LINES).map(|(_, line)| line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_in_an_argument_still_find_the_lines() {
        let material = Material::from_files([("src/a.py", "import b\nSend(x)\n"), ("b.rs", "fn send() {}")]);
        let tree = Tree::new(&material);
        let places = |lines: Vec<&Line>| lines.iter().map(|line| line.place()).collect::<Vec<_>>();
        assert_eq!(places(tree.grep("send(")), ["src/a.py:2", "b.rs:1"]);
        assert_eq!(places(tree.grep(r"^(import|fn) \w")), ["src/a.py:1", "b.rs:1"]);
        assert_eq!(places(tree.read("a.py:2")), ["src/a.py:1", "src/a.py:2"]);
        assert!(tree.read("../b.rs").is_empty());
        assert_eq!(tree.glob("*.py", 5), "src/a.py");
        assert_eq!(tree.glob("*", 1), "src/a.py (1 more)");
    }
}
