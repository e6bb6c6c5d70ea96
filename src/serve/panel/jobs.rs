//! The one long job that may run at a time. It outlives the page that started it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::reply::{Conflict, Problem};
use super::status::Numbered;
use super::work::Work;
use super::{Panel, apart};
use crate::util::locked;

const WIND_UP_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The last job that the page has seen, or 0. The second click of two names the same one, and is refused.
    after: u64,
    work: Work,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    id: u64,
    kind: &'static str,
    subject: String,
    budget_seconds: Option<u64>,
    state: State,
    /// The words before a colon name the step, which after a failure is the one that failed.
    progress: String,
    seconds: f64,
    result: Value,
    problem: Option<Problem>,
    #[serde(skip)]
    began: Instant,
    #[serde(skip)]
    stop: CancellationToken,
}

#[derive(Default)]
pub struct Jobs(Mutex<Option<Job>>);

impl Jobs {
    pub fn last(&self) -> Option<Job> {
        self.change(|_| {});
        locked(&self.0).clone()
    }

    /// Whether that job was running.
    pub fn cancel(&self, Numbered { id }: Numbered) -> bool {
        let job = self.last().filter(|job| job.id == id && job.state == State::Running);
        job.map(|job| job.stop.cancel()).is_some()
    }

    /// Cancels the job, and lets it end a server that is still starting or save what it has measured.
    pub async fn wind_up(&self) {
        let deadline = Instant::now() + WIND_UP_PATIENCE;
        while self.last().is_some_and(|Job { id, .. }| self.cancel(Numbered { id }))
            && Instant::now() < deadline
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut Job)) {
        if let Some(job) = locked(&self.0).as_mut().filter(|job| job.state == State::Running) {
            job.seconds = job.began.elapsed().as_secs_f64();
            change(job);
        }
    }
}

impl Panel {
    pub(super) fn start(self: &Arc<Self>, Start { after, work }: Start) -> Result<Value> {
        let (kind, subject) = work.title();
        let mut slot = locked(&self.jobs.0);
        if slot.as_ref().is_some_and(|last| last.state == State::Running || last.id != after) {
            return Err(Conflict("another job has been started").into());
        }
        let job = Job {
            id: slot.as_ref().map_or(1, |last| last.id + 1),
            kind,
            subject,
            budget_seconds: work.budget_seconds(),
            state: State::Running,
            progress: String::new(),
            seconds: 0.0,
            result: Value::Null,
            problem: None,
            began: Instant::now(),
            stop: CancellationToken::new(),
        };
        tokio::spawn(self.clone().run(work, job.clone()));
        Ok(json!(slot.insert(job)))
    }

    async fn run(self: Arc<Self>, work: Work, job: Job) {
        let (panel, stop) = (self.clone(), job.stop.clone());
        let outcome = apart(async move || {
            let progress = |line: &str| panel.jobs.change(|job| job.progress = line.into());
            panel.perform(work, &stop, &progress).await
        });
        let (state, result, problem) = match outcome.await {
            outcome if job.stop.is_cancelled() => (State::Cancelled, outcome.unwrap_or_default(), None),
            Ok(result) => (State::Done, result, None),
            Err(error) => (State::Failed, Value::Null, Some(self.problem(&error))),
        };
        let ending = match &problem {
            Some(problem) => &problem.message,
            None if state == State::Done => "done",
            None => "cancelled",
        };
        self.proxy.journal.log(format!("{} {}: {ending}", job.kind, job.subject));
        self.jobs.change(|job| (job.state, job.result, job.problem) = (state, result, problem));
    }
}
