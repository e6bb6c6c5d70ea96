//! The usable length: facts hidden at several depths of a long prompt, asked for in their own words and in others.

use anyhow::Result;
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::backend::{Error, Message};
use crate::engine::tokens::Estimator;
use crate::measure::corpus;
use crate::measure::lab::Lab;

const DEPTHS: [f64; 5] = [0.0, 0.25, 0.5, 0.75, 1.0];
/// Of the five facts, for each way of asking.
const FOUND_TO_PASS: usize = 4;
const SHORTEST: u32 = 512;
const ANSWER_TOKENS: u32 = 40;
/// The facts, the question and the template.
const FRAME_TOKENS: u32 = 200;

#[derive(Deserialize)]
struct Fact {
    fact: String,
    question: String,
    paraphrase: String,
    answer: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Needle {
    pub depth: f64,
    pub paraphrased: bool,
    pub found: bool,
    /// As the backend counted the prompt, where it does.
    pub prompt_tokens: Option<u32>,
    pub answer: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Length {
    pub tokens: u32,
    pub pass: bool,
    pub needles: Vec<Needle>,
}

/// The longest length that passed with all shorter ones passing too: 0 if the shortest failed.
pub fn usable(lengths: &[Length]) -> Option<u32> {
    lengths.first()?;
    Some(lengths.iter().take_while(|length| length.pass).last().map_or(0, |length| length.tokens))
}

/// Doubles the length up to the window or the first failure, then closes in on the limit to within an eighth.
pub async fn search(lab: &Lab<'_>, lengths: &mut Vec<Length>) -> Result<()> {
    let window = lab.llm.window;
    let longest = || {
        let answer = 2 * ANSWER_TOKENS + lab.llm.thinking_tokens().min(window / 4);
        (window - window / 40).saturating_sub(answer)
    };
    let (mut passed, mut failed, mut estimator) = (0u32, None, lab.llm.tokens);
    let mut target = SHORTEST.min(longest());
    loop {
        let length = test(lab, target, &estimator).await?;
        if length.pass && target > SHORTEST {
            estimator = estimator.scaled(f64::from(length.tokens) / f64::from(target));
        }
        match length.pass {
            true => passed = target,
            false => failed = Some(target),
        }
        lengths.push(length);
        target = match failed {
            Some(failed) if passed > 0 && failed - passed > passed / 8 => passed.midpoint(failed),
            None if passed < longest() => (passed * 2).min(longest()),
            _ => return Ok(()),
        };
    }
}

/// All the questions share one text, which the backend's cache then reads once.
async fn test(lab: &Lab<'_>, target: u32, estimator: &Estimator) -> Result<Length> {
    let mut rng = lab.rng(&format!("needles {target}"));
    let mut facts: Vec<Fact> = corpus::cases("needles.json");
    facts.shuffle(&mut rng);
    let mut sentences = corpus::filler(target.saturating_sub(FRAME_TOKENS), estimator, &mut rng);
    let last = sentences.len() - 1;
    for (depth, fact) in DEPTHS.iter().zip(&facts).rev() {
        sentences.insert((depth * last as f64) as usize, &fact.fact);
    }
    let text = sentences.join(" ");
    let mut needles = Vec::new();
    for paraphrased in [false, true] {
        for (&depth, fact) in DEPTHS.iter().zip(&facts) {
            (lab.progress)(&format!(
                "Finding facts in {target} tokens: {} of {}",
                needles.len() + 1,
                2 * DEPTHS.len()
            ));
            let question = if paraphrased { &fact.paraphrase } else { &fact.question };
            let prompt = format!("{text}\n\nFrom the notes above, answer in a few words: {question}");
            let ask = async {
                let mut request = lab.llm.request(vec![Message::user(prompt)], ANSWER_TOKENS);
                let reply = match lab.llm.answer(&mut request, target).await {
                    Err(Error::Overflow { .. }) => Default::default(),
                    reply => reply?,
                };
                // A model that was still thinking has not lost the fact: it needs more tokens than it is given.
                if reply.is_cut() && reply.has_thought() && reply.after_thought().is_empty() {
                    return Err(Error::OutOfBudget);
                }
                let found = reply.content.to_lowercase().contains(&fact.answer.to_lowercase());
                let (prompt_tokens, answer) = (reply.finish.tokens.prompt, reply.content);
                Ok::<_, Error>(Needle { depth, paraphrased, found, prompt_tokens, answer })
            };
            needles.push(lab.run.sample(&format!("needle {target} {depth} {paraphrased}"), ask).await?);
        }
    }
    let pass =
        needles.chunks(DEPTHS.len()).all(|way| way.iter().filter(|n| n.found).count() >= FOUND_TO_PASS);
    let counted = needles.iter().filter_map(|needle| needle.prompt_tokens).max();
    // A failing prompt may have been cut, so that its count says nothing of its length.
    Ok(Length {
        tokens: counted.filter(|&count| pass || count > target * 7 / 8).unwrap_or(target),
        pass,
        needles,
    })
}
