//! A model at work on one job: its requests, several at once, until a deadline, and never twice.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::Error;
use super::journal::Journal;
use super::prompt::{Prompt, Reply};
use crate::backend::Message;
use crate::engine::guard::Caller;
use crate::engine::llm::Llm;
use crate::util::locked;

/// Token counts are estimates, so material gets only this share of what is free.
const SAFE_PERCENT: usize = 90;

#[derive(Debug, Clone, Default)]
pub struct Progress {
    pub stage: &'static str,
    /// Chunks of this stage.
    pub done: usize,
    pub total: usize,
    /// For the whole stage, from the model's measured speed.
    pub estimate: Option<Duration>,
    /// The lines that have each label so far.
    pub counts: IndexMap<String, u64>,
}

impl fmt::Display for Progress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.stage)?;
        if self.total > 0 {
            write!(out, ": {} of {}", self.done, self.total)?;
        }
        match self.estimate.map(|time| time.as_secs()).filter(|&seconds| seconds > 0) {
            Some(seconds) => {
                write!(out, ", about {} in all", humantime::format_duration(Duration::from_secs(seconds)))
            }
            None => Ok(()),
        }
    }
}

pub type OnProgress = Arc<dyn Fn(&Progress) + Send + Sync>;

pub struct Worker {
    pub(in crate::engine) caller: Caller,
    pub(in crate::engine) concurrency: usize,
    pub(super) deadline: Option<Instant>,
    pub(super) journal: Option<Journal>,
    pub(super) on_progress: Option<OnProgress>,
    progress: Mutex<Progress>,
    ran_out: AtomicBool,
    resumed: AtomicBool,
}

impl Worker {
    /// One request at a time, straight to `llm`.
    pub fn new(llm: &Llm) -> Self {
        Self::through(Caller::direct(llm))
    }

    pub fn through(caller: Caller) -> Self {
        let (progress, ran_out, resumed) = Default::default();
        Self {
            caller,
            concurrency: 1,
            deadline: None,
            journal: None,
            on_progress: None,
            progress,
            ran_out,
            resumed,
        }
    }

    pub(super) fn window(&self) -> usize {
        self.caller.llm().window as usize
    }

    pub(super) fn tokens(&self, text: &str) -> usize {
        self.caller.llm().tokens.count(text) as usize
    }

    /// The tokens of material that fit beside `reserved` others.
    pub(in crate::engine) fn room(&self, reserved: usize) -> usize {
        self.window().saturating_sub(reserved) * SAFE_PERCENT / 100
    }

    /// Whether the deadline kept a request from being answered.
    pub(super) fn ran_out(&self) -> bool {
        self.ran_out.load(Relaxed)
    }

    /// Whether an answer came from an earlier run.
    pub(super) fn has_resumed(&self) -> bool {
        self.resumed.load(Relaxed)
    }

    pub(super) fn recall<T: DeserializeOwned>(&self, key: &impl Serialize) -> Option<T> {
        self.journal.as_ref()?.recall(key).inspect(|_| self.resumed.store(true, Relaxed))
    }

    pub(super) fn remember(&self, key: &impl Serialize, value: &impl Serialize) {
        if let Some(journal) = &self.journal {
            journal.remember(key, value);
        }
    }

    /// An empty reply is a bad answer like any other, not an error.
    pub(in crate::engine) async fn ask(&self, prompt: &Prompt) -> Result<Reply, Error> {
        if let Some(reply) = self.recall(prompt) {
            return Ok(reply);
        }
        let answered = match self.deadline {
            Some(deadline) if deadline <= Instant::now() => None,
            Some(deadline) => timeout_at(deadline, self.send(prompt)).await.ok(),
            None => Some(self.send(prompt).await),
        };
        let Some(reply) = answered else {
            self.ran_out.store(true, Relaxed);
            return Err(Error::OutOfBudget);
        };
        let reply = reply?;
        // An empty reply may end the job, and the next run must be able to get a better one.
        if !reply.text.is_empty() {
            self.remember(prompt, &reply);
        }
        Ok(reply)
    }

    async fn send(&self, prompt: &Prompt) -> Result<Reply, Error> {
        let system = Some(Message::system(&prompt.system)).filter(|message| !message.content.is_empty());
        let user = Message { images: prompt.images.clone(), ..Message::user(&prompt.user) };
        let examples = prompt
            .examples
            .iter()
            .flat_map(|&(asked, answer)| [Message::user(asked), Message::assistant(answer)]);
        let messages = system.into_iter().chain(examples).chain([user]).collect();
        let mut request = self.caller.llm().request(messages, prompt.max_tokens as u32);
        request.schema.clone_from(&prompt.schema);
        match Box::pin(self.caller.chat(request)).await {
            Ok(reply) => Ok(Reply { text: reply.after_thought().into(), is_cut: reply.is_cut() }),
            Err(Error::EmptyReply) => Ok(Reply::default()),
            Err(error) => Err(error),
        }
    }

    /// The result of each of `jobs`, in order; `None` for those that the deadline cut off.
    pub(in crate::engine) async fn run_all<T>(
        &self,
        stage: &'static str,
        jobs: Vec<impl Future<Output = Result<T, Error>>>,
    ) -> Result<Vec<Option<T>>, Error> {
        let mut results: Vec<_> = jobs.iter().map(|_| None).collect();
        if !jobs.is_empty() {
            self.report(|progress| (progress.stage, progress.done, progress.total) = (stage, 0, jobs.len()));
        }
        let jobs: Vec<_> =
            jobs.into_iter().enumerate().map(|(index, job)| async move { (index, job.await) }).collect();
        let mut finished = stream::iter(jobs).buffer_unordered(self.concurrency);
        while let Some((index, outcome)) = finished.next().await {
            match outcome {
                Err(Error::OutOfBudget) if self.ran_out() => continue,
                outcome => results[index] = Some(outcome?),
            }
            self.report(|progress| progress.done += 1);
        }
        self.expect(0, 0);
        Ok(results)
    }

    /// Says how many tokens the next [`Self::run_all`] is likely to take.
    pub(super) fn expect(&self, prompt_tokens: usize, output_tokens: usize) {
        let estimate =
            self.caller.llm().pace.map(|pace| pace.time(prompt_tokens as u64, output_tokens as u64));
        locked(&self.progress).estimate = estimate;
    }

    pub(in crate::engine) fn report(&self, change: impl FnOnce(&mut Progress)) {
        if let Some(on_progress) = &self.on_progress {
            let mut progress = locked(&self.progress);
            change(&mut progress);
            on_progress(&progress);
        }
    }
}
