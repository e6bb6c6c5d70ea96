//! The report as GitHub's Markdown.

use super::{Page, TITLE};
use crate::measure::verify::{Part, Verification};
use crate::report::compare::{Cell, Line};

/// One line that renders as these very characters: no markup, no link, no end of a cell.
fn literal(text: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let is_markup = match c {
            ':' => after.starts_with("//"),
            '.' if before
                .get(at.saturating_sub(3)..)
                .is_some_and(|word| word.eq_ignore_ascii_case("www")) =>
            {
                true
            }
            '.' | ')' => {
                before.trim_start().bytes().all(|byte| byte.is_ascii_digit())
                    && after.chars().next().is_none_or(char::is_whitespace)
            }
            '-' | '+' => before.trim_start().is_empty(),
            _ => "\\`*_[]<>|&~#$@".contains(c),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped.trim().into()
}

fn table(header: &[&str], rows: impl IntoIterator<Item = impl AsRef<[String]>>) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rows = rows.into_iter().map(|row| line(row.as_ref().iter().map(|cell| literal(cell)).collect()));
    let head =
        [line(header.iter().map(|name| literal(name)).collect()), line(vec!["---".into(); header.len()])];
    head.into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn list(items: &[String]) -> String {
    items.iter().map(|item| format!("- {}", literal(item))).collect::<Vec<_>>().join("\n")
}

pub(super) fn render(page: &Page, request: Option<&Verification>) -> String {
    let mut blocks = vec![format!("# {TITLE}"), page.byline() + "."];
    for card in &page.cards {
        blocks.push(format!("## {}: {}", literal(&card.name), card.verdict));
        blocks.extend([literal(&card.setting), list(&card.reasons)]);
    }
    if !page.findings.is_empty() {
        blocks.extend([
            "## Which for what".into(),
            list(&page.findings),
            table(&["For", "Use", ""], &page.choices),
        ]);
    }
    blocks.extend(["## Figures".into(), page.legend().into()]);
    for section in &page.sections {
        let header: Vec<_> =
            [section.title].into_iter().chain(page.cards.iter().map(|card| &*card.name)).collect();
        let cell = |cell: &Cell| match cell.outcome {
            "" => cell.reading(),
            _ => format!("{}; {}", cell.reading(), cell.judgement()),
        };
        let row =
            |line: &Line| Vec::from_iter([line.name.clone()].into_iter().chain(line.cells.iter().map(cell)));
        blocks.push(table(&header, section.lines.iter().map(row)));
    }
    if let Some(request) = request {
        let row =
            |part: &Part| [part.name.clone(), part.before.tokens.to_string(), part.after.tokens.to_string()];
        blocks.push("## Where a request's tokens go".into());
        blocks.push(table(&["Estimated tokens", "Before trimming", "After"], request.layers.iter().map(row)));
    }
    for card in page.cards.iter().filter(|card| card.failed > 0) {
        blocks.push(format!("## Failed tool calls of {} ({})", literal(&card.name), card.failed));
        blocks.push(table(&["Scenario", "Class", "Detail"], &card.failures));
    }
    let sources = page.comparison.subjects.iter().flat_map(|subject| {
        subject.sources.iter().map(|source| {
            let state = if source.complete { "" } else { "unfinished" };
            [subject.name.clone(), source.id.clone(), source.at.clone(), state.into()]
        })
    });
    blocks.extend(["## Sources".into(), table(&["Model", "Run or profile", "Started", ""], sources)]);
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    /// The text of a document, if it has no markup but lists and tables.
    fn plain(markdown: &str) -> Option<String> {
        let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
        let text = |event| match event {
            Event::Text(text) => Some(text.to_string()),
            Event::Start(Tag::Item) => Some("•".into()),
            Event::Start(
                Tag::List(None) | Tag::Table(_) | Tag::TableHead | Tag::TableRow | Tag::TableCell,
            ) => Some(String::new()),
            Event::End(_) => Some(String::new()),
            _ => None,
        };
        Parser::new_ext(markdown, options).map(text).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn any_text_stays_text(text in "[ -~\n中]{0,24}|[-+1.) \\\\|\n]{1,6}") {
            let expected = text.replace('\n', " ").trim().to_owned();
            prop_assert_eq!(plain(&table(&[""], [[text.clone()]])), Some(expected.clone()));
            prop_assert_eq!(plain(&list(&[text])), Some(format!("•{expected}")));
        }
    }
}
