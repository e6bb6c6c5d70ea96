//! DSH's request for a summary. Refusing it would end the task, so it is made to fit.

use super::fit::scaled;
use super::prepare::Job;
use super::{Ending, Output, Piece, Relay, SQUEEZE};
use crate::backend::{Error, FinishReason, Result};

const ATTEMPTS: usize = 6;

impl Relay {
    pub(super) async fn compact(&self, job: &mut Job, output: &Output) -> Result<Ending> {
        self.fit().shorten_results(&mut job.request, 1.0);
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
            match async { self.llm.backend.stream(&job.request).await?.collect().await }.await {
                Ok(mut reply) if reply.calls.is_empty() && !reply.content.trim().is_empty() => {
                    job.accepted = true;
                    // DSH throws away a summary that ends in `length`, and the task with it.
                    if reply.is_cut() {
                        reply.content += "\n[The summary was cut here to fit the context window.]";
                        job.notes.push("the summary reached its limit".into());
                    }
                    output.send(Piece::Content(reply.content)).await.ok();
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
}
