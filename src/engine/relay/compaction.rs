//! DSH's request for a summary. Refusing it would end the task, so it is made to fit.

use super::fit::scaled;
use super::partial::PartlySeen;
use super::prepare::Job;
use super::{Ending, Output, Piece, Relay, SQUEEZE, leak};
use crate::backend::{ChatRequest, Error, FinishReason, Reply, Result};

const ATTEMPTS: usize = 6;

impl Relay {
    pub(super) async fn compact(&self, job: &mut Job, output: &Output) -> Result<Ending> {
        let originals = self.fit().shorten_results(&mut job.request, 1.0);
        let mut partly_seen = PartlySeen::default();
        partly_seen.add(&job.request.messages, &originals);
        // Thinking would use up the summary's small cap.
        job.request.think = false;
        let whole = job.request.clone();
        let cap = job.cap.unwrap_or(u32::MAX);
        let sizes = self.fit().running_sizes(&whole);
        // As it is, the request starts like the last step, which the backend still has in its cache.
        let limit = self.window() - cap.min(self.window() / 6);
        let mut prompt = self.prompt_size(job, &sizes, limit).await.ok().filter(|&size| size <= limit);
        let mut budget = u32::MAX;
        let mut failure = Error::EmptyReply;
        for _ in 0..ATTEMPTS {
            let longest = cap.min(self.window() / 4);
            let size = prompt.take().unwrap_or_else(|| {
                budget = budget.min(scaled(self.window() - longest, 0.9));
                job.request = whole.clone();
                self.fit().shrink_compaction(&mut job.request, budget);
                let size = self.fit().size(&job.request);
                job.notes.push(format!("cut a compaction request to about {size} tokens"));
                size
            });
            job.request.max_tokens = longest.min(self.window().saturating_sub(size)).max(1);
            match self.whole_reply(&job.request).await {
                Ok(mut reply) if is_summary(&reply, job) => {
                    job.accepted = true;
                    // DSH throws away a summary that ends in `length`, and the task with it.
                    if reply.is_cut() {
                        reply.content += "\n[The summary was cut here to fit the context window.]";
                        job.notes.push("the summary reached its limit".into());
                    }
                    output.send(Piece::Content(partly_seen.noted_in(&reply.content))).await.ok();
                    return Ok(Ending::new(FinishReason::Stop, reply.finish.tokens));
                }
                // The model called a tool instead. The next attempt offers none.
                Ok(_) if job.request.tools.is_some() => {}
                Ok(_) => return Err(Error::EmptyReply),
                Err(error @ Error::Overflow { .. }) => {
                    self.learn_window(&error);
                    if job.request.tools.is_none() {
                        budget = scaled(size, SQUEEZE);
                    }
                    failure = error;
                }
                Err(error) => return Err(error),
            }
        }
        Err(failure)
    }

    async fn whole_reply(&self, request: &ChatRequest) -> Result<Reply> {
        let reply = self.llm.backend.stream(request).await?.collect().await?;
        self.check_count(request, &self.fit().running_sizes(request), reply.finish.tokens.prompt)?;
        Ok(reply)
    }
}

/// A summary replaces the task, so a call written as text, or the words before a call, must not pass for one.
fn is_summary(reply: &Reply, job: &Job) -> bool {
    let has_words = !reply.content.trim().is_empty() && leak::leaked_calls(&reply.content, &[]).is_none();
    has_words && (reply.calls.is_empty() || job.request.tools.is_none())
}
