//! What site generators add to Markdown, and a CommonMark parser takes for prose.

use std::sync::LazyLock;

use regex::Regex;

/// The length of a document's YAML or TOML front matter, or 0.
pub(super) fn front_matter_length(source: &str) -> usize {
    static FRONT_MATTER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"\A\s*(?:---[ \t]*\r?\n(?:---|(?:\s*[\w-]+:|\S)(?s:.*?)\n(?:---|\.\.\.))",
            r"|\+\+\+[ \t]*\r?\n(?s:.*?)\+\+\+)[ \t]*(?:\r?\n|\z)",
        ))
        .expect("a valid pattern")
    });
    FRONT_MATTER.find(source).map_or(0, |found| found.end())
}

/// The end of the directive that begins its line at `start`, if there is one.
pub(super) fn end(source: &str, start: usize) -> Option<usize> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            // Code in Jekyll, Hexo and Hugo.
            r"\{%-? *(?:highlight|codeblock) (?s:.*?)(?:\{%-? *end(?:highlight|codeblock) *-?%\}|\z)",
            r"\{\{< *highlight (?s:.*?)(?:\{\{< */ *highlight *>\}\}|\z)",
            // A formula on lines of its own.
            r"\\\[ *\r?\n(?s:.*?)(?:\\\]|\n\r?\n|\z)",
            // The settings of one slide.
            r"---\r?\n[a-z][a-zA-Z_-]*:.*\r?\n(?:.+\r?\n)*?---",
            // Containers, admonitions, tabs, attributes, snippets and abbreviations.
            r#"(?::::|!!! |\?\?\?\+? |=== "|\{:|--8<--|\*\[[^\]\n]+\]:).*"#,
            r"(?:\{[{%].*\}|\[(?:TOC|toc)\])[ \t]*$",
            // The mark of a definition, whose words are prose.
            r": +",
        ];
        Regex::new(&format!(r"(?mR)\A(?:{})", forms.join("|"))).expect("a valid pattern")
    });
    let before = source[..start].trim_end_matches([' ', '\t']);
    let begins_line = before.is_empty() || before.ends_with('\n');
    Some(start + begins_line.then(|| DIRECTIVE.find(&source[start..]))??.end())
}
