//! The result of `verify`.

use super::terminal::{number, or_not_measured, table};
use crate::measure::verify::{Part, Size, Total, Verification};

const DETAILS_SHOWN: usize = 12;

pub fn render(found: &Verification) -> String {
    let totals: Vec<_> = found.before.iter().chain([&found.after]).collect();
    let row = |name: &str, cell: fn(&Total) -> String| {
        [name.into()].into_iter().chain(totals.iter().map(|t| cell(t))).collect()
    };
    let header: &[&str] = if found.before.is_some() { &["", "before", "after"] } else { &[] };
    let rows = [
        row("bytes", |total| total.bytes.to_string()),
        row("bytes as rendered", |total| or_not_measured(total.rendered_bytes)),
        row("tokens", |total| {
            format!("{}{}", total.tokens, if total.tokens_exact { "" } else { " (estimate)" })
        }),
        row("tools", |total| total.tools.to_string()),
        row("first token", |total| {
            or_not_measured(total.ttft_ms.map(|ms| format!("{} ms (n=1)", number(ms))))
        }),
    ];
    let model = found.model.as_ref().map(|model| format!(" on {model}")).unwrap_or_default();
    let mut blocks = vec![format!("{}{model}\n{}", found.shown, table(header, rows))];
    blocks.extend(parts("layer", &found.layers));
    blocks.extend(parts("tool", &found.tools));
    if !found.largest.is_empty() {
        let rows = found
            .largest
            .iter()
            .map(|left| vec![left.name.clone(), left.bytes.to_string(), left.setting.clone()]);
        blocks.push(table(&["largest still sent", "bytes", "to drop it, in [trim]"], rows));
    }
    let mut lines = vec![format!("Checks on {} file(s)", found.files)];
    for check in &found.checks {
        lines.push(format!(" {}  {}", if check.ok { "ok  " } else { "FAIL" }, check.name));
        lines.extend(check.details.iter().take(DETAILS_SHOWN).map(|detail| format!("         {detail}")));
        if check.details.len() > DETAILS_SHOWN {
            lines.push(format!(
                "         and {} more, which `--json` lists",
                check.details.len() - DETAILS_SHOWN
            ));
        }
    }
    blocks.push(lines.join("\n"));
    blocks.extend(found.notes.iter().cloned());
    blocks.join("\n\n")
}

fn parts(kind: &str, parts: &[Part]) -> Option<String> {
    let row = |Part { name, before, after }: &Part| {
        let cell = |size: &Size, value: String| if size.bytes == 0 { "-".into() } else { value };
        let bytes = [before, after].map(|size| cell(size, size.bytes.to_string()));
        let tokens = [before, after].map(|size| cell(size, size.tokens.to_string()));
        [name.clone()].into_iter().chain(bytes).chain(tokens).collect()
    };
    let header = [kind, "bytes before", "after", "tokens before", "after"];
    (!parts.is_empty()).then(|| table(&header, parts.iter().map(row)))
}
