//! A whole job, for the command line and the MCP server alike.

use anyhow::Result;
use tokio::time::Instant;

use super::collect::Sources;
use super::job::{Job, Kind, Limits};
use super::journal::Journal;
use super::outcome::{Body, Classified, Ledger, Outcome};
use super::perform::{Performer, Tally};
use super::worker::OnProgress;
use super::{Error, Worker, images};
use crate::engine::guard::{Caller, Confinement};
use crate::engine::input::MAX_LINE_BYTES;
use crate::engine::llm::Usage;
use crate::engine::session::{Choice, Session};
use crate::store::calibration::{Freshness, Rating};
use crate::store::config::Config;
use crate::store::{Home, hinted, stats};

const MAX_CONCURRENCY: usize = 64;

/// Where and how a job runs.
#[derive(Clone)]
pub struct Setting<'a> {
    pub home: &'a Home,
    pub config: &'a Config,
    pub choice: &'a Choice,
    pub confinement: &'a Confinement,
    /// When the job stops asking the model, and returns what it has.
    pub deadline: Option<Instant>,
    pub on_progress: Option<OnProgress>,
}

/// Runs `job` and adds it to the statistics. Dropping the future stops the model; the same job then resumes.
pub async fn run(job: Job, setting: Setting<'_>) -> Result<Outcome> {
    let started = Instant::now();
    let task = if job.prompt.is_some() { "prompt" } else { job.kind.unwrap_or_default().name() };
    let mut usage = Usage::default();
    let mut outcome = Box::pin(attempt(job, task, &setting, &mut usage)).await;
    usage.seconds = started.elapsed().as_millis() as f64 / 1000.0;
    let finished = outcome.as_ref().ok().filter(|outcome| outcome.finished);
    let call = stats::Call {
        task,
        failed: outcome.is_err(),
        prompt_tokens: usage.prompt_tokens,
        output_tokens: usage.output_tokens,
        seconds: usage.seconds,
        material_bytes: finished.map_or(0, |outcome| {
            outcome.ledger.bytes_read / outcome.ledger.lines_read.max(1) * outcome.lines_covered
        }),
        result_bytes: outcome
            .as_ref()
            .map_or(0, |outcome| serde_json::json!(outcome.body).to_string().len() as u64),
    };
    let recorded = stats::record(setting.home, &call);
    if let Ok(outcome) = &mut outcome {
        outcome.usage = usage;
        outcome
            .ledger
            .notes
            .extend(recorded.err().map(|error| format!("not added to the statistics: {error}")));
    }
    outcome
}

async fn attempt(job: Job, task: &str, setting: &Setting<'_>, usage: &mut Usage) -> Result<Outcome> {
    let job = job.checked()?;
    let list = if job.kind == Some(Kind::Code) { Sources::list_code } else { Sources::list };
    let (collect, confinement) = (job.collect.clone(), setting.confinement.clone());
    let sources = tokio::task::spawn_blocking(move || list(&collect, &confinement)).await??;
    let kind = job.kind.or(sources.has_text().then(Kind::default)).filter(|_| job.prompt.is_none());
    let wants_material = kind.is_some() || job.collect.include.is_some() || job.collect.pattern.is_some();
    if wants_material && !sources.has_text() && sources.images.is_empty() {
        return Err(hinted(
            "there is no material",
            "give a file, a folder or a glob with `--path` (`collect.path`)",
        ));
    }

    let (mut worker, session) = Worker::open(setting, task).await?;
    let (model, folder) = (&session.llm.facts, setting.confinement.working_folder().to_string_lossy());
    worker.journal = Some(Journal::open(setting.home, &(&job, folder, &model.id, &model.digest)));
    let mode = job.mode.unwrap_or(setting.config.delegate.mode);
    let limits = Limits::new(&job, kind, mode, session.profile.as_ref());
    let mut performer = Performer::new(&worker, &job, limits);
    let body = async {
        let sources = with_images_read(&worker, sources, &job, setting.confinement).await?;
        worker.report(|progress| progress.stage = "reading");
        performer.perform(kind, sources).await
    };
    let body = body.await;
    *usage = worker.caller.usage();
    let body = match body {
        Err(error) if worker.ran_out() && matches!(error.downcast_ref(), Some(Error::OutOfBudget)) => {
            Body::empty(kind)
        }
        body => body?,
    };

    let mut tally = performer.tally;
    tally.notes.extend(reading_notes(&job, &tally));
    tally.notes.extend(work_notes(&worker, &session));
    let outcome = outcome(kind, body, tally, limits, &session, !worker.ran_out());
    if let Some(journal) = worker.journal.filter(|_| outcome.finished) {
        journal.discard();
    }
    Ok(outcome)
}

impl Worker {
    /// A worker on the first model of the chain that answers, without a journal.
    pub(in crate::engine) async fn open(setting: &Setting<'_>, task: &str) -> Result<(Self, Session)> {
        let (caller, session) = Caller::open(setting.home, setting.config, setting.choice, task).await?;
        let measured = session.profile.as_ref().and_then(|profile| profile.capacity.concurrency);
        let configured = setting.config.delegate.concurrency.map(usize::from);
        let mut worker = Self::through(caller);
        worker.concurrency = configured.or(measured).unwrap_or(1).clamp(1, MAX_CONCURRENCY);
        worker.deadline = setting.deadline;
        worker.on_progress.clone_from(&setting.on_progress);
        Ok((worker, session))
    }
}

async fn with_images_read(
    worker: &Worker,
    mut sources: Sources,
    job: &Job,
    confinement: &Confinement,
) -> Result<Sources> {
    for path in &sources.images {
        worker.report(|progress| progress.stage = "reading images");
        let text =
            images::transcribe(worker, confinement, path, job.prompt.as_ref().unwrap_or(&job.task)).await?;
        sources.texts.push((confinement.display(path), text));
    }
    Ok(sources)
}

fn reading_notes(job: &Job, Tally { reading, .. }: &Tally) -> Vec<String> {
    let (summary, mut notes) = (&reading.summary, Vec::new());
    if reading.matched == 0 && !summary.files.is_empty() {
        notes.push(match &job.collect.pattern {
            Some(pattern) if summary.lines > 0 => {
                format!("the pattern `{pattern}` matches none of the {} lines; it heeds case unless it starts with `(?i)`", summary.lines)
            }
            _ => "the material is empty".into(),
        });
    }
    if summary.lines_cut > 0 {
        notes.push(format!(
            "of {} lines only the first {} MiB were read",
            summary.lines_cut,
            MAX_LINE_BYTES >> 20
        ));
    }
    notes
}

fn work_notes(worker: &Worker, session: &Session) -> Vec<String> {
    let mut notes = Vec::new();
    if worker.ran_out() {
        notes.push(
            "time ran out, so this result is partial; the same call resumes from the finished chunks".into(),
        );
    }
    if worker.has_resumed() {
        notes.push("resumed from an earlier run, whose tokens are not counted here".into());
    }
    notes.extend(worker.caller.notes());
    notes.extend(session.standing.notes.iter().cloned());
    if calibration(session) != Freshness::Fresh {
        notes.push(format!(
            "not calibrated, so cautious defaults were used; run `dsh-bench {}`",
            session.llm.facts.id
        ));
    }
    notes
}

/// A calibration that ran out of time before it found a chunk size is none for this purpose.
fn calibration(session: &Session) -> Freshness {
    match &session.profile {
        Some(profile) if profile.bite().is_none() => Freshness::None,
        _ => session.standing.state,
    }
}

fn outcome(
    kind: Option<Kind>,
    body: Body,
    tally: Tally,
    limits: Limits,
    session: &Session,
    finished: bool,
) -> Outcome {
    let (profile, model) = (session.profile.as_ref(), &session.llm.facts.id);
    let rated = profile.zip(kind.map(Kind::name));
    let rating = rated.map_or(Rating::Untested, |(profile, kind)| profile.rating(kind));
    let summary = tally.reading.summary;
    let recall = profile.and_then(|profile| Some(profile.evidence.bite.as_ref()?.recall));
    let (chunk_lines, shape) = (limits.bite.lines, limits.bite.shape);
    Outcome {
        warning: rated.filter(|_| rating == Rating::Unusable).map(|(_, kind)| {
            format!("calibration rates {model} unusable for {kind}; don't rely on this result")
        }),
        kind,
        body,
        lines_matched: tally.reading.matched,
        lines_covered: tally.covered,
        finished,
        usage: Usage::default(),
        ledger: Ledger {
            model: model.clone(),
            calibration: calibration(session),
            rating,
            score: rated.and_then(|(profile, kind)| profile.evidence.kind_scores.get(kind).copied()),
            files: summary.files.len(),
            lines_read: summary.lines,
            bytes_read: summary.bytes,
            skipped: summary.skipped,
            classified: tally.patterns.map(|patterns| Classified { patterns, chunk_lines, shape, recall }),
            rejected: tally.rejected,
            notes: tally.notes,
        },
    }
}
