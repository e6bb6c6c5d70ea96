//! Answers every call before the client gives up on it.
//!
//! A job gets a deadline, at which it returns what it has; the engine resumes it on the next call. What can't be cut
//! in two, such as loading a model or one long request, goes on in the background and is picked up by the next call.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::calls::Reply;
use crate::engine::delegate::{OnProgress, Progress};
use crate::util::locked;

/// Shares of the client's time-out: the model is stopped at the first, and the reply leaves by the second.
const WORKING_SHARE: f64 = 0.8;
const WAITING_SHARE: f64 = 0.9;
/// A background job that no call asks for is stopped after this long, and its result forgotten.
const ABANDONED_AFTER: Duration = Duration::from_secs(10 * 60);

/// What a job is told when it starts.
pub struct Turn {
    pub deadline: Option<Instant>,
    pub on_progress: OnProgress,
}

/// Dropping it stops it.
struct Job {
    task: JoinSet<Reply>,
    progress: watch::Receiver<Progress>,
}

/// Both are keyed by a call's arguments.
#[derive(Default)]
struct Unfinished {
    background: HashMap<String, (Job, Instant)>,
    stalled: HashSet<String>,
}

pub struct Jobs {
    client_timeout: Duration,
    unfinished: Arc<Mutex<Unfinished>>,
}

impl Jobs {
    pub fn new(client_timeout: Duration) -> Self {
        Self { client_timeout, unfinished: Arc::default() }
    }

    /// Waits for the background job with this key, or else for a new one. Dropping the future stops the job.
    pub async fn run<F>(&self, key: String, start: impl FnOnce(Turn) -> F) -> Reply
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let earlier = locked(&self.unfinished).background.remove(&key);
        let mut job = earlier.map_or_else(|| self.start(&key, start), |(job, _)| job);
        match timeout(self.client_timeout.mul_f64(WAITING_SHARE), job.task.join_next()).await {
            Ok(ended) => {
                let reply =
                    ended.expect("a job has one task").unwrap_or_else(|panic| Reply::failure(&panic.into()));
                if reply.is_stalled {
                    locked(&self.unfinished).stalled.insert(key);
                }
                reply
            }
            Err(_) => {
                let reply = still_working(&job.progress.borrow());
                self.leave_running(key, job);
                reply
            }
        }
    }

    fn start<F>(&self, key: &str, start: impl FnOnce(Turn) -> F) -> Job
    where
        F: Future<Output = Reply> + Send + 'static,
    {
        let has_stalled = locked(&self.unfinished).stalled.remove(key);
        let deadline =
            Instant::now().checked_add(self.client_timeout.mul_f64(WORKING_SHARE)).filter(|_| !has_stalled);
        let (report, progress) = watch::channel(Progress { stage: "starting", ..Progress::default() });
        let on_progress = Arc::new(move |now: &Progress| report.send_modify(|last| last.clone_from(now)));
        let mut task = JoinSet::new();
        task.spawn(start(Turn { deadline, on_progress }));
        Job { task, progress }
    }

    fn leave_running(&self, key: String, job: Job) {
        locked(&self.unfinished).background.insert(key, (job, Instant::now()));
        let unfinished = self.unfinished.clone();
        tokio::spawn(async move {
            sleep(ABANDONED_AFTER).await;
            locked(&unfinished).background.retain(|_, (_, left_at)| left_at.elapsed() < ABANDONED_AFTER);
        });
    }
}

fn still_working(progress: &Progress) -> Reply {
    let counts = progress.counts.iter().map(|(label, lines)| format!("\nso far {lines} × {label}"));
    Reply::text(format!(
        "PARTIAL RESULT: the local model is still working ({progress}). Repeat the same call to get the rest.{}",
        counts.collect::<String>()
    ))
}
