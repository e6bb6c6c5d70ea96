//! Earlier reading that fills the window before a scenario's prompt.

use std::iter;

use serde_json::json;

use super::result::{Call, Turn};
use super::scenario::Scenario;
use super::toolset::Harness;
use super::workspace::Workspace;
use crate::backend::{self, Message};
use crate::engine::llm::Llm;

const SENTENCES: &str = include_str!("../../../corpora/filler.txt");
const LINES_A_PAGE: usize = 30;
/// The call, and the template's marks around it and its result.
const TOKENS_AROUND_A_PAGE: f64 = 40.0;

fn page(number: usize, lines: usize) -> [Turn; 2] {
    let text: Vec<_> = SENTENCES.lines().cycle().skip(number * LINES_A_PAGE).take(lines).collect();
    let path = format!("notes/week-{}.txt", number + 1);
    let mut workspace = Workspace::new("/");
    workspace.put(&path, &text.join("\n"));
    let call = Call { name: "read".into(), arguments: json!({"file_path": path}) };
    let result = workspace.run("read", &call.arguments).and_then(Result::ok).unwrap_or_default();
    // The absolute path would contradict the working directory.
    let result = result.replacen("<path>/", "<path>", 1);
    [Turn::Assistant { text: String::new(), calls: vec![call] }, Turn::Tool { text: result }]
}

/// The backend's own count for one line, since an estimate can be a fifth off.
pub(super) async fn tokens_a_line(llm: &Llm) -> backend::Result<f64> {
    let [_, Turn::Tool { text }] = page(0, LINES_A_PAGE) else { unreachable!("a page ends with its result") };
    let estimate = llm.tokens.count(&text);
    let reply = llm.send(&mut llm.request(vec![Message::user(text)], 1), estimate).await?;
    let tokens = reply.finish.tokens.prompt.filter(|&count| count > estimate / 4).unwrap_or(estimate);
    Ok(f64::from(tokens) / LINES_A_PAGE as f64)
}

/// What comes before the prompt. It is the same under every preset, and for scenarios with the same opening.
pub(super) fn preamble(llm: &Llm, scenario: &Scenario, harness: &Harness, tokens_a_line: f64) -> Vec<Turn> {
    if scenario.fill.is_none() && scenario.opening.is_none() {
        return Vec::new();
    }
    let opening =
        scenario.opening.as_deref().unwrap_or("Read through the notes folder. I will ask for more later.");
    let mut turns = vec![Turn::User { text: opening.into() }];
    let taken = llm.tokens.count(&format!("{}{}", harness.system, json!(harness.tools)));
    let mut room = f64::from(llm.window) * scenario.fill.unwrap_or(0.0) - f64::from(taken);
    let pages = iter::from_fn(|| {
        let lines = LINES_A_PAGE.min(((room - TOKENS_AROUND_A_PAGE) / tokens_a_line) as usize);
        room -= TOKENS_AROUND_A_PAGE + lines as f64 * tokens_a_line;
        (lines > 0).then_some(lines)
    });
    turns.extend(pages.enumerate().flat_map(|(number, lines)| page(number, lines)));
    turns.push(Turn::Assistant { text: "Ready.".into(), calls: Vec::new() });
    turns
}
