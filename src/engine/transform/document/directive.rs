//! What site generators add to Markdown, and a CommonMark parser takes for prose.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::is_wide;

/// Bounds the search for the end of a component's tag.
const MAX_TAG_BYTES: usize = 8 << 10;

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

/// The end of the directive that begins at `start`, if there is one.
pub(super) fn end(source: &str, start: usize) -> Option<usize> {
    let before = source[..start].trim_end_matches([' ', '\t', '>']);
    let length = match &source[start..] {
        rest if rest.starts_with('<') => tag_length(rest),
        rest if before.is_empty() || before.ends_with('\n') => length_at_line_start(rest),
        _ => None,
    };
    Some(start + length?)
}

fn length_at_line_start(text: &str) -> Option<usize> {
    static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let code = "(?:highlight|codeblock|comment|mermaid|katex|math)";
        let equation = r"\{(?:equation|align|alignat|eqnarray|gather|multline)\*?\}";
        let forms: &[&str] = &[
            // Code in Jekyll, Hexo and Hugo.
            &format!(r"\{{%-? *{code} (?s:.*?)(?:\{{%-? *end{code} *-?%\}}|\z)"),
            r"\{\{< *highlight (?s:.*?)(?:\{\{< */ *highlight *>\}\}|\z)",
            r"\{\{[<%] *(?:mermaid|katex|math)[^{}]*\}\}(?:[^{]|\{[^{])*\{\{[<%] */[^{}]*\}\}",
            // Code in MDX. After a blank line it goes on only if it is indented or closes a bracket.
            concat!(
                r#"(?:import +(?:[{*'"]|[A-Za-z0-9_]+(?:, *[{*]| +from +['"]))"#,
                r"|export +(?:\{|(?:const|let) +[A-Za-z0-9_]+ *=|default |function ))",
                r".*(?:\r?\n(?:.+|(?:\r?\n)+[ \t})\]].*))*",
            ),
            r"\{/\*(?s:.*?)(?:\*/\}|\z)|\{`(?s:.*?)(?:`\}|\z)",
            // A formula on lines of its own.
            r"\\\[ *\r?\n(?s:.*?)(?:\\\]|\n\r?\n|\z)|\$\$[^$]+\$\$",
            &format!(r"\\begin{equation}(?s:.*?)(?:\\end{equation}|\z)"),
            // The settings of one slide, and those of a module's reference.
            r"---\r?\n[a-z][a-zA-Z_-]*:.*\r?\n(?:.+\r?\n)*?---",
            r"::: [A-Za-z0-9_.]+(?:\r?\n +[a-z_]+:.*(?:\r?\n +.*)*)",
            // Marks that prose follows: of a titled box, and of an item in Chinese.
            r":::+ ?(?:note|tip|info|warning|danger|caution|important|details) +|///+ [a-z]+ \| ",
            r"\[![A-Za-z]+\][+-]?|[0-9]+、",
            // Containers, admonitions, tabs, attributes, snippets, abbreviations and labels.
            r#"(?::::|!!! |\?\?\?\+? |===[+!]* "|\{ ?[:.#]|--8<--|\*\[[^\]\n]+\]:).*"#,
            r"(?:///+(?: [a-z]+)?|\([A-Za-z0-9:_-]+\)=|\[(?:TOC|toc)\])[ \t]*$",
            // Templates and shortcodes.
            r"(?:\{[{%].*\}|\{\{[<%][^{}]*\}\}|\{%[^{}]*%\})[ \t]*$",
        ];
        Regex::new(&format!(r"(?mR)\A(?:{})", forms.join("|"))).expect("a valid pattern")
    });
    // A Chinese heading is often typed without its space.
    let words = text.trim_start_matches('#');
    let heading = (words.len() < text.len() && words.starts_with(is_wide)).then(|| text.len() - words.len());
    heading.or_else(|| Some(DIRECTIVE.find(text)?.end()))
}

/// The length of the JSX tag that `text` begins with. Unlike HTML, it may have code in braces.
pub(super) fn tag_length(text: &str) -> Option<usize> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        let code =
            (0..3).fold(r"\{[^{}]*\}".into(), |inner: String, _| format!(r"\{{(?:[^{{}}]|{inner})*\}}"));
        let attribute = format!(r#"(?-u:[\w:-]+)(?:="[^"]*"|='[^']*'|={code})?|{code}"#);
        Regex::new(&format!(r"\A</?(?-u:[A-Z][\w.]*|[a-z]\w*)(?:(?-u:\s)+(?:{attribute}))*(?-u:\s)*/?>"))
            .expect("a valid pattern")
    });
    TAG.find(&text[..text.floor_char_boundary(MAX_TAG_BYTES)]).map(|found| found.end())
}

/// The words in `!!! note "Title"` or `:::note[Title]`, unless they have markup.
pub(super) fn title(source: &str, directive: Range<usize>) -> Option<Range<usize>> {
    let line = source[directive.clone()].trim_end();
    let (open, close) = match line.as_bytes() {
        [b'!' | b'?', ..] => ('"', '"'),
        [b':', ..] => ('[', ']'),
        _ => return None,
    };
    let (before, title) = line.strip_suffix(close)?.split_once(open)?;
    let start = directive.start + before.len() + 1;
    (!title.contains(['*', '_', '`', '[', '<', '\\', '&', '$', '~'])).then(|| start..start + title.len())
}
