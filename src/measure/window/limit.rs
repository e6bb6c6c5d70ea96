//! Confirming the window in force, or searching for it.
//!
//! A probe is a conversation of a known length. It was read whole if the server counted all its tokens. A count
//! that has stopped growing is not the window: it can be half of it, or whatever messages were left.

use std::time::Instant;

use anyhow::Result;

use crate::backend::{Error, Message, Reply};
use crate::engine::llm::{Llm, Pace};
use crate::engine::window::CAUTIOUS;
use crate::measure::lab::Lab;
use crate::store::calibration::{Overflow, WindowFacts};

/// Each is one token in common vocabularies.
const WORDS: [&str; 13] =
    [" the", " and", " for", " was", " not", " you", " but", " can", " all", " one", " out", " new", " day"];
const CODE_WORD: &str = "marzipan";
const RULER_WORDS: u32 = 96;
/// Past any local model's window, so that the refusal names the limit.
const HUGE: u32 = 1_100_000;
/// A probe's length is right to a few tokens; this is the distance kept from a suspected limit.
const MARGIN: u32 = 24;
/// Windows are round numbers, so the search tries the roundest first.
const ROUND: [u32; 15] =
    [262_144, 131_072, 65_536, 32_768, 16_384, 8192, 4096, 2048, 1024, 1000, 512, 500, 256, 100, 32];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Read,
    /// With the tokens that were left, where the server counts.
    Cut(u32),
    /// With the limit, where the server names it.
    Refused(Option<u32>),
    /// Answered, by a server that counts nothing and a model that can't repeat a word.
    Unknown,
}

struct Prober<'a> {
    lab: &'a Lab<'a>,
    llm: Llm,
    overhead: u32,
    tokens_per_word: f64,
    counts: bool,
    repeats_code: bool,
}

/// Fills in `facts` as it learns, so that a budget that runs out keeps what was found.
pub async fn find(lab: &Lab<'_>, facts: &mut WindowFacts) -> Result<()> {
    let prober = Prober::new(lab).await?;
    let Some(claimed) = facts.in_force else { return prober.search(facts, 0, HUGE).await };
    let over = claimed + claimed / 8 + 4 * MARGIN;
    let outcome = prober.probe(over).await?;
    note(facts, outcome);
    match outcome {
        Outcome::Read => return prober.search(facts, over, HUGE).await,
        Outcome::Refused(Some(_)) | Outcome::Unknown => return Ok(()),
        Outcome::Cut(kept) if kept.abs_diff(claimed) < 2 * MARGIN => facts.confirmed = true,
        _ if prober.affords(claimed) => {
            let under = claimed - (claimed / 50).max(2 * MARGIN).min(claimed / 2);
            match prober.probe(under).await? {
                Outcome::Cut(_) | Outcome::Refused(_) => return prober.search(facts, 0, under).await,
                outcome => facts.confirmed = outcome == Outcome::Read,
            }
        }
        _ => {}
    }
    Ok(())
}

fn note(facts: &mut WindowFacts, outcome: Outcome) {
    match outcome {
        Outcome::Cut(_) => facts.overflow = Some(Overflow::Silent),
        Outcome::Refused(limit) => {
            facts.overflow.get_or_insert(Overflow::Error);
            if limit.is_some() {
                (facts.in_force, facts.confirmed) = (limit, true);
            }
        }
        Outcome::Read | Outcome::Unknown => {}
    }
}

/// The roundest number from `low` to `high`.
fn roundest(low: u32, high: u32) -> Option<u32> {
    ROUND.iter().map(|step| high / step * step).find(|&size| size >= low.max(1))
}

impl<'a> Prober<'a> {
    /// Two short probes give the template's overhead, the cost of a word and a first idea of the speed.
    async fn new(lab: &'a Lab<'a>) -> Result<Self> {
        (lab.progress)("Window: probing");
        let llm = lab.llm.clone();
        let mut prober =
            Self { lab, llm, overhead: 64, tokens_per_word: 1.0, counts: false, repeats_code: false };
        let empty = prober.send(0, 64).await?;
        let started = Instant::now();
        let ruler = prober.send(RULER_WORDS, 64 + RULER_WORDS).await?;
        let prefill = f64::from(RULER_WORDS) / started.elapsed().as_secs_f64();
        prober.llm.pace = prober.llm.pace.or(Some(Pace { prefill, decode: prefill / 4.0 }));
        prober.repeats_code = ruler.content.to_lowercase().contains(CODE_WORD);
        if let (Some(empty), Some(ruler)) = (empty.finish.tokens.prompt, ruler.finish.tokens.prompt)
            && ruler > empty
        {
            prober.tokens_per_word = f64::from(ruler - empty) / f64::from(RULER_WORDS);
            (prober.overhead, prober.counts) = (empty, true);
        }
        Ok(prober)
    }

    /// The bulk is in a middle message: a server that drops old messages then drops it, which costs no prefill.
    async fn send(&self, words: u32, charged: u32) -> Result<Reply, Error> {
        let bulk: String = WORDS.iter().cycle().take(words as usize).copied().collect();
        let messages = vec![
            Message::user("Hi"),
            Message::assistant("Hi"),
            Message::user(format!("The code word is {CODE_WORD}. Ignore:{bulk}")),
            Message::assistant("OK"),
            Message::user("Say only the code word."),
        ];
        let mut request = self.llm.request(messages, if self.counts { 1 } else { 10 });
        (request.plain, request.context) = (true, None);
        self.llm.send(&mut request, charged).await
    }

    fn affords(&self, tokens: u32) -> bool {
        self.llm.affords(tokens.into(), 1)
    }

    async fn probe(&self, tokens: u32) -> Result<Outcome> {
        (self.lab.progress)(&format!("Window: probing with {tokens} tokens"));
        let words = f64::from(tokens.saturating_sub(self.overhead)) / self.tokens_per_word;
        // A probe that is too dear to be read is sent only in the expectation that it won't be.
        let charged = match self.affords(tokens) || self.counts {
            true => u64::from(tokens).min(self.llm.remaining().prompt_tokens) as u32,
            false => CAUTIOUS,
        };
        Ok(match self.send(words as u32, charged).await {
            Ok(reply) => match reply.finish.tokens.prompt.filter(|_| self.counts) {
                Some(read) if read + MARGIN / 2 + tokens / 500 >= tokens => Outcome::Read,
                Some(read) => Outcome::Cut(read),
                None if !self.repeats_code => Outcome::Unknown,
                None if reply.content.to_lowercase().contains(CODE_WORD) => Outcome::Read,
                None => Outcome::Cut(0),
            },
            Err(Error::Overflow { window, .. }) => Outcome::Refused(window),
            Err(Error::Server { status, .. }) if status != 429 => Outcome::Refused(None),
            // Some servers hang up on a large body. If this one has died, the short probe says so.
            Err(Error::BrokenStream(_)) => {
                self.send(0, self.overhead).await.map(|_| Outcome::Refused(None))?
            }
            Err(error) => return Err(error.into()),
        })
    }

    /// `read` tokens are known to be read whole; the first probe has `next`.
    async fn search(&self, facts: &mut WindowFacts, mut read: u32, mut next: u32) -> Result<()> {
        (facts.in_force, facts.confirmed) = (None, false);
        let mut lost = HUGE;
        loop {
            let outcome = self.probe(next).await?;
            note(facts, outcome);
            match outcome {
                Outcome::Refused(Some(_)) => break,
                Outcome::Unknown if facts.overflow.is_none() => break,
                Outcome::Read | Outcome::Unknown => read = next,
                Outcome::Cut(kept) => (read, lost) = (read.max(kept), next),
                Outcome::Refused(None) => lost = next,
            }
            facts.at_least = Some(read).filter(|&read| read >= 256);
            // Without counts a probe that is cut may have cost as much as one that is read, so sizes go up by steps.
            let mut ceiling = if self.counts { lost } else { lost.min(2 * read.max(1024) + 4 * MARGIN) };
            while ceiling > read && !self.affords(ceiling) {
                ceiling -= ceiling.div_ceil(16);
            }
            // A server that cuts often keeps just the window, so the neighbourhood of what was read comes first.
            let near = roundest(read.saturating_sub(MARGIN / 2), read + 2 * MARGIN)
                .filter(|size| size % 500 == 0 || size % 256 == 0);
            let Some(guess) = near.or_else(|| roundest(read, ceiling.min(lost - 1))) else {
                facts.in_force = (lost - read.min(lost) <= 4 * MARGIN && read < HUGE).then_some(read);
                break;
            };
            next = if read + 2 * MARGIN < guess {
                guess - MARGIN
            } else if lost > guess + 2 * MARGIN {
                guess + MARGIN
            } else {
                (facts.in_force, facts.confirmed) = (Some(guess), true);
                break;
            };
        }
        facts.at_least = facts.at_least.filter(|_| facts.in_force.is_none());
        Ok(())
    }
}
