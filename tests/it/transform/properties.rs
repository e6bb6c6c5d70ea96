//! Generated documents through the segmenter, with answers that are equal, faithful or garbage.

use std::collections::HashMap;

use dsh_bench::engine::transform::document::{Document, Format, Fragments, Spliced};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::structure::{reworded, structure};

const WORDS: &[&str] =
    &["word", "Two words", "中文句子。", "café", "snake_case", "3.", "a,", "(so)", "it's", "&amp;", "&lt;"];
const MARKDOWN_INLINE: &[&str] = &[
    "*em*",
    "**bold *and* more**",
    "_low_",
    "~~gone~~",
    "`a < b`",
    "[link](a.md \"t\")",
    "[ref]",
    "[ref][]",
    "[text][ref]",
    "![alt](i.png)",
    "[![b](b.svg)](c)",
    "<https://a.example>",
    "https://b.example/x_y",
    "[^n]",
    "<b>tag</b>",
    "<kbd>Esc</kbd>",
    "<!-- c -->",
    "\\*",
    "{1}",
    "{{ page.title }}",
    "<br>",
];
/// `@` is replaced by a line of prose.
const MARKDOWN_BLOCKS: &[&str] = &[
    "@\n",
    "@\nthen @\n",
    "@  \nthen @\n",
    "## @\n",
    "@\n===\n",
    "> @\n> then @\n",
    "- @\n  - @\n- [x] @\n",
    "1. @\n\n   @\n",
    "| @ | b |\n|:--|--:|\n| `c` | @ |\n",
    "```rust\nlet a = \"*b*\";\n```\n",
    "text\n\n    indented code\n",
    "***\n",
    "<div align=\"center\">\n<a href=\"x\">Linked</a> words\n</div>\n",
];
const HTML_INLINE: &[&str] = &[
    "<a href='a?b=1&amp;c'>link</a>",
    "<B>bold <i>and</i></B>",
    "<code>a &lt; b</code>",
    "<img alt=\"x > y\">",
    "<br/>",
    "<!-- <p> -->",
    "&nbsp;",
    "&copy",
    "a < b",
    "<span>",
    "</em>",
    "\n  ",
];
const HTML_BLOCKS: &[&str] = &[
    "<p class=a>@</p>",
    "<h2 id=\"x\">@</h2>",
    "<ul><li>@<li>@</ul>",
    "<table><tr><td>@</td></tr></table>",
    "@",
    "<pre>keep  this</pre>",
    "<script>if (a < b) x('<p>')</script>",
    "<style>p > a {}</style>",
];
const TEXT_BLOCKS: &[&str] = &["@\n", "  - @\n  - @\n", "@\n@\n", "a\t@\n"];
const GARBAGE: &[&str] = &[
    "x", "字", " ", "\n", "\n\n", "|", "`", "```", "*", "**", "_", "~~", "[", "]", "](u)", "(", "!", "<",
    ">", "</p>", "<script>", "<!--", "&", "amp;", "#", "# ", "- ", "1. ", "---", "===", "\\", "$", ":",
    "[^n]", "[ref]", "\r", "    ",
];
const DIALECTS: &[&str] = &[
    "\n!!! 注",
    "\n??? a \"b\"",
    "\n:::tip[a]",
    "\n: ",
    "\n<Tab a={b}>",
    "</Tab>",
    "{{<",
    "](a b.md)",
    "]: {{ a }}",
    "**：**",
    "{ .a }",
    "\n# a\n",
    "[a](#a)",
    "\t",
    "\n> ",
    "$$",
    "\n1、",
];

pub fn documents() -> impl Strategy<Value = (Format, String)> {
    let of =
        |format, inline: &'static [&str], blocks: &'static [&str], head: &'static str, foot: &'static str| {
            let line = prop::collection::vec(prop_oneof![select(WORDS), select(inline)], 0..6)
                .prop_map(|parts| format!("Go {}", parts.join(" ")).trim_end().to_owned());
            let block = (select(blocks), line).prop_map(|(block, line)| block.replace('@', &line));
            (prop::collection::vec(block, 1..7), select(&["\n", "\r\n"][..])).prop_map(
                move |(blocks, ending)| {
                    (format, format!("{head}{}{foot}", blocks.join("\n")).replace('\n', ending))
                },
            )
        };
    prop_oneof![
        3 => of(Format::Markdown, MARKDOWN_INLINE, MARKDOWN_BLOCKS, "---\ntitle: x\n---\n", "\n[ref]: r.md\n\n[^n]: Note\n"),
        2 => of(Format::Html, HTML_INLINE, HTML_BLOCKS, "<!doctype html><title>T</title>", ""),
        1 => of(Format::Text, WORDS, TEXT_BLOCKS, "", ""),
    ]
}

pub fn config(cases: u32) -> ProptestConfig {
    let defaults = ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    // PROPTEST_CASES turns these tests into a longer search.
    if std::env::var_os("PROPTEST_CASES").is_some() { defaults } else { ProptestConfig { cases, ..defaults } }
}

pub fn spliced(source: &str, format: Format, mut change: impl FnMut(&str) -> String) -> Spliced {
    let document = Document::parse(source.into(), format, &[], 200).unwrap();
    let answers: HashMap<_, _> = document
        .segments()
        .iter()
        .map(|segment| (&segment.text, reworded(&segment.text, &mut change)))
        .collect();
    document.splice(&Fragments::default(), |segment| Some(answers[&segment.text].as_str()))
}

fn garbage() -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(prop::collection::vec(select(GARBAGE), 0..5).prop_map(|parts| parts.concat()), 1..8)
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn new_words_arrive_and_the_markup_stays((format, source) in documents()) {
        let result = spliced(&source, format, str::to_ascii_uppercase);
        let (before, after) = (structure(&source, format), structure(&result.text, format));
        prop_assert_eq!(result.rejected, [0usize; 0]);
        prop_assert_eq!(before.markup, after.markup);
        prop_assert_eq!(before.prose.to_ascii_uppercase(), after.prose.to_ascii_uppercase());
        prop_assert!(!result.text.contains("Go "), "{}", result.text);
    }

    #[test]
    fn garbage_damages_no_markup((format, source) in documents(), garbage in garbage()) {
        let mut garbage = garbage.iter().cycle();
        let result = spliced(&source, format, |_| garbage.next().unwrap().clone());
        prop_assert_eq!(structure(&source, format).markup, structure(&result.text, format).markup, "{}", result.text);
    }

    #[test]
    fn broken_documents_are_no_danger(
        parts in prop::collection::vec(prop_oneof![select(GARBAGE), select(DIALECTS), select(MARKDOWN_INLINE), select(HTML_INLINE)], 0..30),
    ) {
        let source = parts.concat();
        for format in [Format::Markdown, Format::Html, Format::Text] {
            prop_assert_eq!(&spliced(&source, format, str::to_owned).text, &source);
            let changed = spliced(&source, format, str::to_ascii_uppercase).text;
            if format == Format::Html {
                prop_assert_eq!(structure(&source, format).markup, structure(&changed, format).markup);
            }
        }
    }
}
