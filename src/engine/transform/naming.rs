//! Names for what a text describes.

use anyhow::Result;
use indexmap::IndexSet;
use serde::Deserialize;

use super::chore::{Product, ask_for};
use super::job::Job;
use super::language::Examples;
use crate::engine::delegate::{Prompt, Worker, clip, list_of, object, text_up_to};
use crate::engine::guard::secrets;
use crate::store::hinted;

const NAMES: usize = 5;
const NAME_CHARS: usize = 60;
const ANSWER_TOKENS: usize = 200;
/// Without them, a small model names five different things.
const EXAMPLES: Examples = &[
    (
        "A shop that lends ladders by the hour",
        r#"{"names":["Ladder Loan","Rent a Rung","Hourly Ladders","Step Up","Borrowed Height"]}"#,
    ),
    (
        "def g(xs):\n    return [x for x in xs if x % 2]",
        r#"{"names":["odd_numbers","keep_odd","filter_odd","odds_of","drop_even"]}"#,
    ),
];

#[derive(Deserialize)]
struct Names {
    names: Vec<String>,
}

pub(super) async fn suggest(job: &Job, text: &str, worker: &Worker) -> Result<Product> {
    let text = secrets::mask(text);
    let shown = &text[..text.floor_char_boundary(super::commit::part_bytes(worker))];
    let prompt = Prompt {
        system: job.with_wishes(&format!(
            "Suggest {NAMES} different short names for what the message describes or contains, the best first. For \
             code, give identifiers in its style. Answer in JSON, as `names`."
        )),
        examples: job.fitting(EXAMPLES),
        user: shown.into(),
        schema: Some(object([("names", list_of(text_up_to(NAME_CHARS), 1, NAMES))])),
        max_tokens: ANSWER_TOKENS,
        ..Prompt::default()
    };
    let is_name = |name: &&String| name.contains(char::is_alphanumeric);
    let answer =
        ask_for(worker, &prompt, |answer: &Names| answer.names.iter().any(|name| is_name(&name))).await?;
    let answer = answer.ok_or_else(|| {
        hinted("the model gave no usable name in two tries", "name a stronger model with `--model`")
    })?;
    let names: IndexSet<_> =
        answer.names.iter().filter(is_name).map(|name| clip(name, NAME_CHARS) + "\n").collect();
    let note = (shown.len() < text.len())
        .then(|| format!("the model read the first {} of {} bytes", shown.len(), text.len()));
    Ok(Product {
        text: names.into_iter().take(NAMES).collect(),
        notes: note.into_iter().collect(),
        ..Product::default()
    })
}
