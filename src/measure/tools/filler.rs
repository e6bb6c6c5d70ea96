//! Earlier reading that fills the window before a scenario's prompt.

use std::collections::HashMap;

use serde_json::json;

use super::result::{Call, Turn};
use super::scenario::Scenario;
use super::toolset::Harness;
use super::workspace::numbered;
use crate::backend::{ChatRequest, Message};
use crate::engine::llm::Llm;

const SENTENCES: &str = include_str!("../../../corpora/filler.txt");
const OPENING: &str = "Read through the notes folder. I will ask for more later.";
const LINES_A_PAGE: usize = 30;
/// The call that reads a page. The marks around its result are in the count for a line.
const TOKENS_A_CALL: f64 = 20.0;

fn path(number: usize) -> String {
    format!("notes/week-{}.txt", number + 1)
}

fn read_result(number: usize, lines: usize) -> String {
    let lines: Vec<_> = SENTENCES.lines().cycle().skip(number * LINES_A_PAGE).take(lines).collect();
    numbered(&path(number), &lines, 0..lines.len())
}

/// The first request of a conversation, for its size.
pub(super) fn opening_request(llm: &Llm, harness: &Harness, text: &str) -> ChatRequest {
    llm.request(vec![Message::system(&harness.system), Message::user(text)], 1)
        .with_tools(&harness.declarations())
}

/// Sizes the filler by the backend's own counts, since an estimate can be a fifth off.
#[derive(Default)]
pub(super) struct Filler {
    /// By request, so that each is sent once.
    counts: HashMap<String, f64>,
}

impl Filler {
    /// What comes before the prompt. It is the same under every preset, and for scenarios with the same opening.
    pub async fn preamble(&mut self, llm: &Llm, scenario: &Scenario, harness: &Harness) -> Vec<Turn> {
        let Some(opening) = scenario.opening.as_deref().or(scenario.fill.and(Some(OPENING))) else {
            return Vec::new();
        };
        let mut turns = vec![Turn::User { text: opening.into() }];
        if let Some(share) = scenario.fill {
            let a_line = self.count(llm, &Harness::default(), &read_result(0, LINES_A_PAGE)).await
                / LINES_A_PAGE as f64;
            let mut room = f64::from(llm.window) * share - self.count(llm, harness, OPENING).await;
            for number in 0.. {
                let lines = LINES_A_PAGE.min(((room - TOKENS_A_CALL) / a_line) as usize);
                if lines == 0 {
                    break;
                }
                room -= TOKENS_A_CALL + lines as f64 * a_line;
                let call = Call { name: "read".into(), arguments: json!({"file_path": path(number)}) };
                turns.push(Turn::Assistant { text: String::new(), calls: vec![call] });
                turns.push(Turn::Tool { text: read_result(number, lines) });
            }
        }
        turns.push(Turn::Assistant { text: "Ready.".into(), calls: Vec::new() });
        turns
    }

    /// An error here gives the estimate: the scenario's own request meets it again, and reports it.
    async fn count(&mut self, llm: &Llm, harness: &Harness, text: &str) -> f64 {
        let key = json!([harness, text]).to_string();
        if let Some(&count) = self.counts.get(&key) {
            return count;
        }
        let mut request = opening_request(llm, harness, text);
        let estimate = llm.tokens.prompt(&request);
        let counted =
            llm.send(&mut request, estimate).await.ok().and_then(|reply| reply.finish.tokens.prompt);
        // Some servers count only the part that was not cached.
        let count = counted.filter(|&count| count > estimate / 4).unwrap_or(estimate);
        *self.counts.entry(key).or_insert(count.into())
    }
}
