//! Confirming the window in force, or searching for it.
//!
//! A probe is a conversation of a known length. It was read whole if the server counted all its tokens. A count
//! that has stopped growing is not the window: it can be half of it, or whatever messages were left.

use std::time::Instant;

use anyhow::Result;

use super::bracket::{Bracket, MARGIN, Outcome, Step};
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
/// A server may claim any window, and a probe must fit in memory.
const LONGEST_PROBE: u32 = 1 << 22;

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
    let mut bracket = Bracket::new(prober.counts);
    if let Some(claimed) = facts.in_force {
        let over = claimed.saturating_add(claimed / 8 + 4 * MARGIN).min(LONGEST_PROBE);
        let outcome = prober.probe(over).await?;
        note(facts, outcome);
        bracket.learn(over, outcome);
        match outcome {
            Outcome::Read(_) if over > claimed => {}
            Outcome::Read(_) | Outcome::Refused(Some(_)) | Outcome::Unknown => return Ok(()),
            Outcome::Cut(kept) if kept.abs_diff(claimed) < 2 * MARGIN => {
                facts.confirmed = true;
                return Ok(());
            }
            _ if !prober.affords(claimed) => return Ok(()),
            _ => {
                let under = claimed - (claimed / 50).max(2 * MARGIN).min(claimed / 2);
                let outcome = prober.probe(under).await?;
                facts.confirmed = matches!(outcome, Outcome::Read(_));
                note(facts, outcome);
                if facts.confirmed || outcome == Outcome::Unknown {
                    return Ok(());
                }
                bracket.learn(under, outcome);
            }
        }
    }
    prober.search(facts, bracket).await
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
        Outcome::Read(_) | Outcome::Unknown => {}
    }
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
                // The ruler can be one token in a hundred off.
                Some(read) if read >= tokens.saturating_sub(MARGIN / 2 + tokens / 100) => Outcome::Read(read),
                Some(read) => Outcome::Cut(read),
                None if !self.repeats_code => Outcome::Unknown,
                None if reply.content.to_lowercase().contains(CODE_WORD) => Outcome::Read(tokens),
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

    async fn search(&self, facts: &mut WindowFacts, mut bracket: Bracket) -> Result<()> {
        (facts.in_force, facts.confirmed) = (None, false);
        while facts.in_force.is_none() {
            facts.at_least = bracket.at_least();
            match bracket.next(|tokens| self.affords(tokens)) {
                Step::TooDear => return Ok(()),
                Step::Found(size) => (facts.in_force, facts.confirmed) = (Some(size), true),
                Step::Probe(size) => {
                    let outcome = self.probe(size).await?;
                    note(facts, outcome);
                    if outcome == Outcome::Unknown && facts.overflow.is_none() {
                        return Ok(());
                    }
                    bracket.learn(size, outcome);
                }
            }
        }
        facts.at_least = None;
        Ok(())
    }
}
