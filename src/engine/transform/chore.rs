//! One job's model at work on one source after another, whatever the task.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexSet;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::diff::MAX_PARTS;
use super::document::{Format, visible_text};
use super::job::{Job, Task};
use super::prose::Prose;
use super::receipt::{Estimate, Segments, TextReceipt};
use super::saved::Saved;
use super::wording::Wording;
use super::{commit, delegated, naming};
use crate::backend::Error;
use crate::engine::delegate::{Collect, Prompt, Setting, Worker};
use crate::engine::llm::Usage;
use crate::store::{hinted, stats};

/// For the estimate of a task whose requests are not known beforehand.
const BYTES_PER_TOKEN: u64 = 3;
const ANSWER_TOKENS: u64 = 150;
/// About what a call and its receipt cost the caller.
const RECEIPT_BYTES: u64 = 400;

#[derive(Default)]
pub(super) struct Product {
    pub text: String,
    /// How to save `text`, if it is the source in other words.
    pub saved: Option<Saved>,
    pub segments: Option<Segments>,
    /// What was spent through another worker than the chore's own.
    pub usage: Usage,
    pub notes: Vec<String>,
}

pub(super) struct Source<'a, R> {
    pub name: &'a str,
    /// `None` for inline text.
    pub path: Option<&'a Path>,
    pub format: Format,
    pub content: R,
}

pub(super) struct Chore<'a> {
    pub job: Job,
    pub estimate: Estimate,
    pub notes: IndexSet<String>,
    setting: &'a Setting<'a>,
    worker: Worker,
    prose: Option<Prose>,
    usage: Usage,
    started: Instant,
}

impl<'a> Chore<'a> {
    pub async fn open(job: Job, setting: &'a Setting<'a>) -> Result<Self> {
        let started = Instant::now();
        let wording = job.task.keeps_document().then(|| Wording::new(&job, setting)).transpose()?;
        let task = delegated::kind_of(job.task).map_or(job.task.name(), |kind| kind.name());
        let (worker, session) = Worker::open(setting, task).await?;
        let prose = wording
            .map(|wording| Prose::new(wording, job.fresh, setting.home, &worker, &session))
            .transpose()?;
        let (estimate, notes, usage) = Default::default();
        Ok(Self { job, estimate, notes, setting, worker, prose, usage, started })
    }

    pub fn model(&self) -> String {
        self.worker.caller.llm().facts.id.clone()
    }

    /// Adds a source of `bytes` to the estimate.
    pub fn survey(&mut self, source: Source<'_, impl Read>, bytes: u64) -> Result<Option<Segments>> {
        if let Some(prose) = &mut self.prose {
            let (text, _) = Saved::read(source.name, source.content, source.format)?;
            let document = prose.parse(source.name, text, source.format)?;
            return Ok(Some(prose.survey(&document, &self.worker, &mut self.estimate)));
        }
        let part = commit::part_bytes(&self.worker) as u64;
        let read = match self.job.task {
            Task::Naming => bytes.min(part),
            Task::CommitMessage => bytes.min(part * MAX_PARTS as u64),
            _ => bytes,
        };
        self.estimate.requests += read.div_ceil(part) as usize;
        self.estimate.prompt_tokens += read / BYTES_PER_TOKEN;
        self.estimate.output_tokens += read.div_ceil(part) * ANSWER_TOKENS;
        Ok(None)
    }

    /// Ends the survey, and tells the caller what lies ahead.
    pub fn announce(&mut self) {
        let Estimate { requests, prompt_tokens, output_tokens, .. } = self.estimate;
        let time = self.worker.caller.llm().pace.map(|pace| pace.time(prompt_tokens, output_tokens));
        self.estimate.seconds = time.map(|time| time.as_secs_f64().ceil());
        if self.prose.is_some() && requests > 0 {
            let stage = if self.job.task == Task::Translate { "translating" } else { "rewriting" };
            self.worker.report(|progress| {
                (progress.stage, progress.total, progress.estimate) = (stage, requests, time)
            });
        }
    }

    pub async fn produce(&mut self, source: Source<'_, impl Read>) -> Result<Product> {
        let mut product = self.perform(source).await?;
        self.usage += product.usage;
        self.notes.extend(product.notes.drain(..));
        Ok(product)
    }

    async fn perform(&mut self, source: Source<'_, impl Read>) -> Result<Product> {
        let Source { name, path, format, content } = source;
        let (job, worker) = (&self.job, &self.worker);
        let kind = delegated::kind_of(job.task);
        if job.task == Task::CommitMessage {
            return commit::write(job, name, content, worker).await;
        }
        if let Some((kind, path)) = kind.zip(path).filter(|_| format != Format::Html) {
            let collect = Collect { paths: vec![path.into()], ..Collect::default() };
            return delegated::run(job, kind, name, collect, self.setting).await;
        }
        let (text, saved) = Saved::read(name, content, format)?;
        // A blank page of a site has no prose, and is still needed.
        if text.is_empty() || self.prose.is_none() && text.trim().is_empty() {
            return Err(hinted(format!("{name} is empty"), "give a text to work on"));
        }
        if let Some(prose) = &mut self.prose {
            let document = prose.parse(name, text, format)?;
            let (text, segments) = prose.run(name, &document, worker).await?;
            return Ok(Product { text, saved: Some(saved), segments: Some(segments), ..Product::default() });
        }
        let text = if format == Format::Html { visible_text(&text) } else { text };
        let Some(kind) = kind else { return naming::suggest(job, &text, worker).await };
        delegated::run(job, kind, name, Collect { text: Some(text), ..Collect::default() }, self.setting)
            .await
    }

    /// Adds the job to the statistics, unless it is a dry run (`None`), and gives what it spent and its notes.
    /// `spared` is the text that the caller did not have to read or write, if the job succeeded.
    pub fn close(mut self, outcome: Option<Result<u64, ()>>) -> (Usage, Vec<String>) {
        self.usage += self.worker.caller.usage();
        self.usage.seconds = self.started.elapsed().as_millis() as f64 / 1000.0;
        self.notes.extend(self.worker.caller.notes());
        // Delegation records its own jobs.
        if let Some(spared) = outcome.filter(|_| delegated::kind_of(self.job.task).is_none()) {
            let call = stats::Call {
                task: self.job.task.name(),
                failed: spared.is_err(),
                prompt_tokens: self.usage.prompt_tokens,
                output_tokens: self.usage.output_tokens,
                seconds: self.usage.seconds,
                material_bytes: spared.unwrap_or(0),
                result_bytes: RECEIPT_BYTES,
            };
            let failure = stats::record(self.setting.home, &call).err();
            self.notes.extend(failure.map(|error| format!("not added to the statistics: {error}")));
        }
        (self.usage, self.notes.into_iter().collect())
    }
}

/// Does `job` on a text, and returns the result itself.
pub async fn run_text(job: Job, text: impl Read + Send, setting: Setting<'_>) -> Result<TextReceipt> {
    let job = job.checked(&setting.config.transform)?;
    let (task, format) = (job.task, job.format.unwrap_or(Format::Markdown));
    let mut chore = Box::pin(Chore::open(job, &setting)).await?;
    let product =
        Box::pin(chore.produce(Source { name: "the text", path: None, format, content: text })).await;
    let model = chore.model();
    let (usage, notes) = chore.close(Some(product.as_ref().map(|_| 0).map_err(drop)));
    let Product { text, segments, .. } = product?;
    Ok(TextReceipt { task, model, text, segments, usage, notes })
}

/// The model's JSON, asked for a second time if the first is not usable.
pub(super) async fn ask_for<T: DeserializeOwned>(
    worker: &Worker,
    prompt: &Prompt,
    is_usable: impl Fn(&T) -> bool,
) -> Result<Option<T>, Error> {
    for prompt in [prompt, &prompt.corrected("Answer with short, complete JSON.")] {
        if let Some(answer) = worker.ask(prompt).await?.json().filter(&is_usable) {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}
