//! Confirming the window in force, or searching for it.
//!
//! A probe is a conversation of a known length. It was read whole if the server counted all its tokens. A count
//! that has stopped growing is not the window: it can be half of it, or whatever messages were left.

use anyhow::Result;

use super::bracket::{Bracket, MARGIN, Outcome, Step};
use crate::backend::{Error, Message, Reply};
use crate::engine::llm::{Llm, Pace};
use crate::engine::window::CAUTIOUS;
use crate::measure::corpus;
use crate::measure::lab::{Lab, Progress};
use crate::store::calibration::{Overflow, WindowFacts};

const CODE_WORD: &str = "marzipan";
const RULER_WORDS: u32 = 96;
/// What a template is taken to add to a probe until the server has counted it.
const USUAL_OVERHEAD: u32 = 64;
/// A cautious guess at the tokens that a server reads in the time that it writes one.
const READ_PER_WRITTEN: f64 = 20.0;
/// Past any local model's window, so that the refusal names the limit.
const HUGE: u32 = 1_100_000;
/// Kept back from the longest probe that the cap allows, for the short messages that cut probes leave.
const SPARE_TOKENS: u32 = 512;
/// A server may claim any window, and a probe must fit in memory.
const LONGEST_PROBE: u32 = 1 << 22;
/// A claim that nothing speaks against is worth one part in this many of the probes' tokens to confirm.
const CONFIRMING_PARTS: u32 = 4;

struct Prober<'a> {
    llm: &'a mut Llm,
    progress: Progress<'a>,
    overhead: u32,
    tokens_per_word: f64,
    /// Whether the server counts tokens.
    counts: bool,
    /// Whether the model can repeat a word from the start of a probe, which shows a cut without any count.
    repeats_code: bool,
}

/// Fills in `facts` as it learns, so that a budget that runs out keeps what was found. Leaves `lab` with a rough pace.
pub async fn find(lab: &mut Lab<'_>, facts: &mut WindowFacts) -> Result<()> {
    let mut prober = Prober::new(lab).await?;
    let mut bracket = Bracket::new(prober.counts);
    if let Some(claimed) = facts.in_force
        && !prober.refutes(claimed, facts, &mut bracket).await?
    {
        return Ok(());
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
    async fn new(lab: &'a mut Lab<'_>) -> Result<Self> {
        (lab.progress)("Window: probing");
        let mut prober = Self {
            llm: &mut lab.llm,
            progress: lab.progress,
            overhead: USUAL_OVERHEAD,
            tokens_per_word: 1.0,
            counts: false,
            repeats_code: false,
        };
        let empty = prober.send(0, USUAL_OVERHEAD).await?;
        prober.time(USUAL_OVERHEAD / 2, &empty);
        let ruler = prober.send(RULER_WORDS, USUAL_OVERHEAD + RULER_WORDS).await?;
        prober.time(RULER_WORDS, &ruler);
        prober.repeats_code = ruler.content.to_lowercase().contains(CODE_WORD);
        if let (Some(empty), Some(ruler)) = (empty.finish.tokens.prompt, ruler.finish.tokens.prompt)
            && ruler > empty
        {
            prober.tokens_per_word = f64::from(ruler - empty) / f64::from(RULER_WORDS);
            (prober.overhead, prober.counts) = (empty, true);
        }
        Ok(prober)
    }

    /// The round trip weighs less in a longer probe, so the highest rate so far is the nearest to the truth.
    fn time(&mut self, tokens: u32, reply: &Reply) {
        let waited = reply.arrivals.first().unwrap_or(&reply.elapsed);
        let prefill = f64::from(tokens) / waited.as_secs_f64();
        if self.llm.pace.is_none_or(|pace| pace.prefill < prefill) {
            self.llm.pace = Some(Pace { prefill, decode: prefill / READ_PER_WRITTEN });
        }
    }

    /// The bulk is in a middle message: a server that drops old messages then drops it, which costs no prefill.
    async fn send(&self, words: u32, charged: u32) -> Result<Reply, Error> {
        let bulk = corpus::one_token_words(words);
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

    /// Whether a probe of which the server may read so many tokens keeps to the token cap, whatever the server does.
    /// One that is known to refuse or drop what is too long reads none, and a slow one is stopped by the clock.
    fn may_risk(&self, tokens: u32) -> bool {
        let left = self.llm.remaining();
        self.llm.backend.kind().refuses_overflow()
            || u64::from(tokens) <= left.prompt_tokens
            || self.llm.pace.is_some_and(|pace| pace.time(left.prompt_tokens, 0) >= left.time)
    }

    /// The probe that is meant to fail, and so to show what overflow does and perhaps the limit.
    fn opening(&self) -> Option<u32> {
        if self.may_risk(HUGE) {
            return Some(HUGE);
        }
        // Without counts a probe that is cut must be charged in full, and this one would leave nothing to search with.
        let longest = (self.llm.remaining().prompt_tokens as u32).saturating_sub(SPARE_TOKENS);
        (self.counts || !self.repeats_code).then_some(longest)
    }

    async fn probe(&mut self, tokens: u32) -> Result<Outcome> {
        (self.progress)(&format!("Window: probing with {tokens} tokens"));
        let words = f64::from(tokens.saturating_sub(self.overhead)) / self.tokens_per_word;
        // A probe over the cap is sent only where `may_risk` says that it won't be read.
        let left = self.llm.remaining().prompt_tokens;
        let charged = match u64::from(tokens) <= left || self.counts {
            true => left.min(tokens.into()) as u32,
            false => CAUTIOUS,
        };
        Ok(match self.send(words as u32, charged).await {
            Ok(reply) => match reply.finish.tokens.prompt.filter(|_| self.counts) {
                // The ruler can be one token in a hundred off.
                Some(read) if read >= tokens.saturating_sub(MARGIN / 2 + tokens / 100) => {
                    self.time(read.saturating_sub(reply.finish.tokens.cached.unwrap_or(0)), &reply);
                    Outcome::Read(read)
                }
                Some(read) => Outcome::Cut(read),
                None if !self.repeats_code => Outcome::Unknown,
                None if reply.content.to_lowercase().contains(CODE_WORD) => Outcome::Read(tokens),
                None => Outcome::Cut(0),
            },
            Err(Error::Overflow { window, .. }) => Outcome::Refused(window),
            Err(Error::Server { status, .. }) if status < 500 && status != 429 => Outcome::Refused(None),
            // Some servers fail or hang up on a large body. If this one has died, the short probe says so.
            Err(Error::BrokenStream(_) | Error::Server { status: 500.., .. }) => {
                self.send(0, self.overhead).await.map(|_| Outcome::Refused(None))?
            }
            Err(error) => return Err(error.into()),
        })
    }

    /// Probes on both sides of the window that the server claims, as far as the budget goes.
    async fn refutes(
        &mut self,
        claimed: u32,
        facts: &mut WindowFacts,
        bracket: &mut Bracket,
    ) -> Result<bool> {
        if !self.may_risk(claimed) {
            return Ok(false);
        }
        let over = claimed.saturating_add(claimed / 8 + 4 * MARGIN).min(LONGEST_PROBE);
        let outcome = self.probe(over).await?;
        note(facts, outcome);
        bracket.learn(over, outcome);
        let is_cheap = u64::from(claimed) * u64::from(CONFIRMING_PARTS) <= self.llm.remaining().prompt_tokens;
        match outcome {
            // A gateway may count a prompt that the server behind it cuts, so a claim is never raised.
            Outcome::Read(_) => {
                facts.confirmed = over > claimed;
                Ok(false)
            }
            Outcome::Refused(Some(_)) | Outcome::Unknown => Ok(false),
            Outcome::Cut(kept) if kept.abs_diff(claimed) < 2 * MARGIN => {
                facts.confirmed = true;
                Ok(false)
            }
            _ => {
                let under = claimed - (claimed / 50).max(2 * MARGIN).min(claimed / 2);
                // A claim that is too dear to confirm can still be refuted by a short probe.
                let size = match bracket.speaks_against(claimed) {
                    Some(past_the_cut) if !self.affords(under) => past_the_cut.min(under),
                    None if !is_cheap => return Ok(false),
                    _ => under,
                };
                if !self.affords(size) {
                    return Ok(false);
                }
                let outcome = self.probe(size).await?;
                let is_read = matches!(outcome, Outcome::Read(_));
                facts.confirmed = is_read && size == under;
                note(facts, outcome);
                bracket.learn(size, outcome);
                Ok(!is_read && outcome != Outcome::Unknown)
            }
        }
    }

    async fn search(&mut self, facts: &mut WindowFacts, mut bracket: Bracket) -> Result<()> {
        (facts.in_force, facts.confirmed) = (None, false);
        while facts.in_force.is_none() {
            facts.at_least = bracket.at_least();
            match bracket.next(self.opening(), |tokens| self.affords(tokens)) {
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
