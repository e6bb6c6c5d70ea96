//! `POST /v1/chat/completions`: reads the request, has it answered, and records it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::journal::Exchange;
use super::reply::{End, Reply};
use super::wire::{Envelope, Failure};
use super::{Proxy, Settings};
use crate::backend::{self, TokenCounts};
use crate::engine::relay::{Ending, Job, Output, Piece};
use crate::engine::trim::request::MAX_REQUEST_BYTES;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);
const BOM: &[u8] = "\u{feff}".as_bytes();

pub async fn completions(
    State(proxy): State<Arc<Proxy>>,
    Extension(settings): Extension<Arc<Settings>>,
    body: Body,
) -> Result<Response, Failure> {
    let body = read(body).await?;
    let text = std::str::from_utf8(&body)
        .map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "invalid_request", "the body is not UTF-8"))?;
    let job = Job::prepare(text, &settings.trimmer, &settings.config.proxy)?;
    let envelope = Envelope::new(&job.request.model);
    let (streams, wants_usage) = (job.streams, job.wants_usage);
    let heartbeat = Duration::from_secs(settings.config.proxy.heartbeat_seconds.get());
    let reply = Reply::of(envelope, |output| answer(proxy, settings, body, job, output));
    if streams { reply.streamed(wants_usage, heartbeat).await } else { reply.whole().await }
}

async fn read(body: Body) -> Result<Bytes, Failure> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut pieces = body.into_data_stream();
    let mut bytes = Vec::with_capacity(if declared > MAX_REQUEST_BYTES { 0 } else { declared });
    while declared.max(bytes.len()) <= MAX_REQUEST_BYTES {
        let Some(piece) = pieces.next().await else {
            let start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
            return Ok(Bytes::from(bytes).slice(start..));
        };
        let broke_off = |_| Failure::new(StatusCode::BAD_REQUEST, "invalid_request", "the body broke off");
        bytes.extend_from_slice(&piece.map_err(broke_off)?);
    }
    // Most clients read nothing until they have sent all, and would see only a broken pipe.
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = pieces.next().await {} }));
    let message = format!("the body is over the limit of {} MiB", MAX_REQUEST_BYTES >> 20);
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
}

async fn answer(proxy: Arc<Proxy>, settings: Arc<Settings>, body: Bytes, job: Job, output: Output) -> End {
    if let Some(title) = job.title() {
        output.send(Piece::Content(title)).await.ok();
        return Ok(Ending::default());
    }
    let mut entry = Entry {
        proxy: &proxy,
        settings: &settings,
        body,
        job: None,
        at: Timestamp::now(),
        started: Instant::now(),
    };
    let job = entry.job.insert(job);
    let relayed = async {
        let relay = proxy.relay(&job.request.model, &settings).await?;
        anyhow::Ok(relay.run(job, &output).await?)
    };
    let end = match proxy.stopping.run_until_cancelled(relayed).await {
        None => {
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", "dsh-bench: the proxy is stopping"))
        }
        Some(relayed) => relayed.map_err(|error| {
            if error.downcast_ref().is_some_and(|e| !matches!(e, backend::Error::Overflow { .. })) {
                proxy.distrust_servers();
            }
            Failure::from(error)
        }),
    };
    // A capture is on disk by the time that the client has its answer.
    if let Some(recording) = entry.close(Some(&end)).filter(|_| proxy.captures(&settings)) {
        recording.await.ok();
    }
    end
}

/// A request's entry in the journal, which is made even if its client leaves.
struct Entry<'a> {
    proxy: &'a Arc<Proxy>,
    settings: &'a Arc<Settings>,
    body: Bytes,
    job: Option<Job>,
    at: Timestamp,
    started: Instant,
}

impl Entry<'_> {
    /// Returns the task that records the request, so that the answer need not wait for the log.
    fn close(&mut self, end: Option<&End>) -> Option<JoinHandle<()>> {
        let mut job = self.job.take()?;
        let (outcome, tokens) = match end {
            Some(Ok(ending)) => {
                (serde_json::json!(ending.reason).as_str().unwrap_or_default().into(), ending.tokens)
            }
            Some(Err(failure)) => {
                job.notes.push(failure.message.clone());
                (failure.code.into(), TokenCounts::default())
            }
            None => ("cancelled".into(), TokenCounts::default()),
        };
        let exchange = Exchange {
            id: 0,
            at: self.at,
            model: job.request.model.clone(),
            purpose: job.purpose,
            saving: job.saving,
            prompt_tokens: tokens.prompt,
            output_tokens: tokens.output,
            seconds: self.started.elapsed().as_secs_f64(),
            outcome,
            notes: job.notes,
            accepted: job.accepted,
            body: std::mem::take(&mut self.body),
            request: job.request,
        };
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        Some(runtime.spawn(self.proxy.clone().record(exchange, self.settings.clone())))
    }
}

impl Proxy {
    pub fn captures(&self, settings: &Settings) -> bool {
        self.options.capture || settings.config.proxy.capture
    }

    async fn record(self: Arc<Self>, exchange: Exchange, settings: Arc<Settings>) {
        let exchange = self.journal.record(exchange);
        if !self.captures(&settings) {
            return;
        }
        let max_bytes = settings.config.proxy.capture_megabytes.get().saturating_mul(1 << 20);
        let save = move || {
            if let Err(error) = exchange.capture().and_then(|capture| capture.save(&self.home, max_bytes)) {
                self.journal.log(format!("saved no capture: {error:#}"));
            }
        };
        tokio::task::spawn_blocking(save).await.ok();
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.close(None);
    }
}
