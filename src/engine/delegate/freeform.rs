//! A caller's own prompt in place of a kind's. The answer is free text, which code can't check.

use super::material::{self, Line, Material};
use super::prompt::Prompt;
use super::{Error, Worker};

const MAX_ANSWER_TOKENS: usize = 4_096;

/// One answer for each part of `material` that fits the window, and the number of lines that got one.
pub async fn ask(
    worker: &Worker,
    material: &Material,
    instruction: &str,
    chunk_lines: usize,
) -> Result<(String, u64), Error> {
    let max_tokens = MAX_ANSWER_TOKENS.min(worker.window() / 3);
    let weight = |line: &Line| worker.tokens(&line.text) + 1;
    let room = worker.room(max_tokens + worker.tokens(instruction) + 50);
    let mut parts = material::paragraph_chunks(material.lines(), chunk_lines, room, weight);
    if parts.is_empty() {
        parts.push(&[]);
    }
    let prompt = |part: &&[Line]| {
        let user = format!("{instruction}\n\n{}", material::join(part)).trim_end().into();
        Prompt { user, max_tokens, ..Prompt::default() }
    };
    let prompts: Vec<_> = parts.iter().map(prompt).collect();
    worker.expect(material.lines().iter().map(weight).sum(), parts.len() * 200);
    let asked: Vec<_> = prompts.iter().map(|prompt| worker.ask(prompt)).collect();
    let (mut texts, mut answered) = (Vec::new(), Vec::new());
    for (part, reply) in parts.iter().zip(worker.run_all("asking", asked).await?) {
        let Some(reply) = reply else { continue };
        if reply.text.is_empty() {
            return Err(Error::EmptyReply);
        }
        let heading =
            part.first().filter(|_| parts.len() > 1).map(|first| format!("[from {}]\n", first.place()));
        texts.push(heading.unwrap_or_default() + &reply.marked_text());
        answered.extend_from_slice(part);
    }
    Ok((texts.join("\n\n"), material::count_places(&answered)))
}
