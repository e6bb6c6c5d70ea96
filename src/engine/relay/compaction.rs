//! DSH's request for a summary. Refusing it would end the task, so it is made to fit and always answered.

use super::fit::{Fit, LARGEST_CHECKPOINT, scaled};
use super::partial::PartlySeen;
use super::prepare::Job;
use super::{Ending, Output, Piece, Relay, SQUEEZE, leak};
use crate::backend::{ChatRequest, Error, FinishReason, Message, Reply, Result, TokenCounts};
use crate::dsh::prompt::{self, Injected};

const ATTEMPTS: usize = 6;
const SHORTEST_SUMMARY: usize = 256;
const RECORD_OPENING: &str = "The model wrote no summary, so dsh-bench lists what was said and done. Tool \
    results are left out: call a tool again if you need its result.";

impl Relay {
    pub(super) async fn compact(&self, job: &mut Job, output: &Output) -> Result<Ending> {
        job.cap = Some(job.cap.unwrap_or(u32::MAX).min(half_of_history(&job.request.messages)));
        let fitted = self.fit().shorten_results(&mut job.request, 1.0);
        let mut partly_seen = PartlySeen::default();
        partly_seen.add(&job.request.messages, &fitted.originals);
        // Thinking would use up the summary's small cap.
        job.request.think = false;
        let whole = job.request.clone();
        let (summary, tokens) = match self.ask_for_summary(job, &whole, &fitted.sizes).await? {
            Some(reply) => {
                let mut summary = reply.after_thought().to_owned();
                // DSH throws away a summary that ends in `length`, and the task with it.
                if reply.is_cut() {
                    summary += "\n[The summary was cut here to fit the context window.]";
                    job.notes.push("the summary reached its limit".into());
                }
                (summary, reply.finish.tokens)
            }
            None => {
                job.notes.push("the model wrote no summary, so DSH got a list of the steps".into());
                (record(&whole.messages, self.fit(), self.longest_summary(job)), TokenCounts::default())
            }
        };
        job.accepted = true;
        output.send(Piece::Content(partly_seen.noted_in(&summary))).await.ok();
        Ok(Ending::new(FinishReason::Stop, tokens))
    }

    fn longest_summary(&self, job: &Job) -> u32 {
        job.cap.unwrap_or(u32::MAX).min(self.window() / 4)
    }

    /// `None` if the model gives none. A server that is down is an error, since DSH then tries again.
    async fn ask_for_summary(
        &self,
        job: &mut Job,
        whole: &ChatRequest,
        sizes: &[u32],
    ) -> Result<Option<Reply>> {
        // As it is, the request starts like the last step, which the backend still has in its cache.
        let limit = self.window() - self.longest_summary(job).min(self.window() / 6);
        let mut size_as_it_is = self.prompt_size(job, sizes, limit).await.ok().filter(|&size| size <= limit);
        let mut budget = u32::MAX;
        for _ in 0..ATTEMPTS {
            let longest = self.longest_summary(job);
            let size = size_as_it_is.take().unwrap_or_else(|| {
                budget = budget.min(scaled(self.window() - longest, 0.9));
                job.request = whole.clone();
                self.fit().shrink_compaction(&mut job.request, budget);
                let size = self.fit().size(&job.request);
                job.notes.push(format!("cut a compaction request to about {size} tokens"));
                size
            });
            job.request.max_tokens = longest.min(self.window().saturating_sub(size)).max(1);
            // Only the first attempt can offer tools.
            let offers_tools = job.request.tools.is_some();
            match self.whole_reply(job).await {
                Ok(reply) if is_summary(&reply, offers_tools) => return Ok(Some(reply)),
                Err(error @ Error::Overflow { .. }) => {
                    self.learn_window(&error);
                    if !offers_tools {
                        budget = scaled(size, SQUEEZE);
                    }
                }
                // The model called a tool instead, or wrote a call that the server could not read.
                Ok(_) | Err(Error::Server { status: 500, .. } | Error::BrokenStream(_)) if offers_tools => {}
                Ok(_) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    async fn whole_reply(&self, job: &mut Job) -> Result<Reply> {
        let reply = self.llm.backend.stream(&job.request).await?.collect().await?;
        let sizes = self.fit().running_sizes(&job.request);
        self.check_count(job, &sizes, reply.finish.tokens).await?;
        Ok(reply)
    }
}

/// DSH ends the task over a summary that is no shorter than what it replaces, by its own estimate.
fn half_of_history(messages: &[Message]) -> u32 {
    let history = messages[..messages.len() - 1].iter().filter(|message| message.role != "system");
    let texts = history.flat_map(|m| m.calls.iter().map(|call| &call.arguments).chain([&m.content]));
    let chars: usize = texts.map(|text| text.chars().count()).sum();
    (chars / prompt::CHARS_PER_TOKEN / 2).max(SHORTEST_SUMMARY) as u32
}

/// A summary replaces the task, so a call written as text, or the words before a call, must not pass for one.
fn is_summary(reply: &Reply, offers_tools: bool) -> bool {
    let text = reply.after_thought();
    !text.is_empty() && leak::leaked_calls(text, &[]).is_none() && (reply.calls.is_empty() || !offers_tools)
}

/// Stands in for a summary that might have had `allowance` tokens: what the user and the model said, and each call.
fn record(messages: &[Message], fit: Fit, allowance: u32) -> String {
    let mut entries = Vec::new();
    for (at, message) in messages.iter().enumerate() {
        let text = message.content.trim();
        match (message.role.as_str(), Injected::of(text)) {
            ("user", None) => entries.push(format!("User: {text}")),
            ("user", Some(Injected::Checkpoint)) => {
                entries.push(prompt::summary_in(text).replace(RECORD_OPENING, "").trim().to_owned());
            }
            ("assistant", _) if !text.is_empty() => entries.push(format!("You: {text}")),
            _ => {}
        }
        for call in &message.calls {
            let mut results = messages[at + 1..].iter().take_while(|next| next.role == "tool");
            let result = results.find(|result| result.call_id.as_ref() == Some(&call.id));
            let has_failed = result.is_some_and(|result| prompt::shows_failure(&result.content));
            entries.push(format!(
                "{}: {} {}",
                if has_failed { "Failed" } else { "Done" },
                call.name,
                call.arguments
            ));
        }
    }
    // Every later compaction may carry this text along, so it leaves the model most of the room.
    format!("{RECORD_OPENING}\n{}", fit.listed(entries, allowance.min(LARGEST_CHECKPOINT) / 2))
}
