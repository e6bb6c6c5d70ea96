//! `POST /v1/chat/completions`. The response's body owns the work, so a client that leaves cancels it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::journal::Exchange;
use super::wire::{Envelope, Failure, HEARTBEAT};
use super::{Proxy, Settings};
use crate::backend::{self, TokenCounts};
use crate::engine::relay::{Ending, Job, Output, Piece};
use crate::engine::trim::request::MAX_REQUEST_BYTES;

/// How far the model may run ahead of a client that reads slowly.
const QUEUED_PIECES: usize = 32;
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(5);
const BOM: &[u8] = "\u{feff}".as_bytes();

pub async fn completions(State(proxy): State<Arc<Proxy>>, body: Body) -> Result<Response, Failure> {
    let body = read(body).await?;
    let settings = proxy.settings();
    let text = std::str::from_utf8(&body)
        .map_err(|_| Failure::new(StatusCode::BAD_REQUEST, "invalid_request", "the body is not UTF-8"))?;
    let job = Job::prepare(text, &settings.trimmer, &settings.config.proxy)?;
    let envelope = Envelope::new(&job.request.model);
    let (streams, wants_usage) = (job.streams, job.wants_usage);
    let heartbeat = Duration::from_secs(settings.config.proxy.heartbeat_seconds.get());
    let (output, pieces) = mpsc::channel(QUEUED_PIECES);
    let work = answer(proxy, settings, body, job, output).boxed();
    let reply = Reply { work, pieces, end: None };
    if streams {
        streamed(reply, envelope, wants_usage, heartbeat).await
    } else {
        whole(reply, envelope).await
    }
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
    if let Some(saving) = entry.close(Some(&end)) {
        saving.await.ok();
    }
    end
}

/// A request's entry in the journal, which is made even if its client leaves.
struct Entry<'a> {
    proxy: &'a Arc<Proxy>,
    settings: &'a Settings,
    body: Bytes,
    job: Option<Job>,
    at: Timestamp,
    started: Instant,
}

impl Entry<'_> {
    /// Returns the task that saves the capture, if one is wanted.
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
        let exchange = self.proxy.journal.record(Exchange {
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
        });
        let config = &self.settings.config.proxy;
        let runtime = tokio::runtime::Handle::try_current()
            .ok()
            .filter(|_| self.proxy.options.capture || config.capture)?;
        let (proxy, max_bytes) = (self.proxy.clone(), config.capture_megabytes.get().saturating_mul(1 << 20));
        Some(runtime.spawn_blocking(move || {
            if let Err(error) = exchange.capture().and_then(|capture| capture.save(&proxy.home, max_bytes)) {
                proxy.journal.log(format!("saved no capture: {error:#}"));
            }
        }))
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.close(None);
    }
}

type End = Result<Ending, Failure>;

enum Next {
    Piece(Piece),
    End(End),
}

/// Drives the work while it is read.
struct Reply {
    work: BoxFuture<'static, End>,
    pieces: mpsc::Receiver<Piece>,
    end: Option<End>,
}

impl Reply {
    /// Safe to cancel, but not to call after the end.
    async fn next(&mut self) -> Next {
        if self.end.is_none() {
            tokio::select! {
                biased;
                Some(piece) = self.pieces.recv() => return Next::Piece(piece),
                end = &mut self.work => self.end = Some(end),
            }
        }
        match self.pieces.try_recv() {
            Ok(piece) => Next::Piece(piece),
            Err(_) => Next::End(self.end.take().expect("the work has ended")),
        }
    }
}

async fn whole(mut reply: Reply, envelope: Envelope) -> Result<Response, Failure> {
    let (mut content, mut thinking) = (String::new(), String::new());
    loop {
        match reply.next().await {
            Next::Piece(Piece::Content(text)) => content += &text,
            Next::Piece(Piece::Thinking(text)) => thinking += &text,
            Next::End(end) => return Ok(Json(envelope.whole(content, thinking, &end?)).into_response()),
        }
    }
}

/// The headers wait for one heartbeat at most, so that a quick failure still gets its own status.
async fn streamed(
    mut reply: Reply,
    envelope: Envelope,
    wants_usage: bool,
    heartbeat: Duration,
) -> Result<Response, Failure> {
    let first = match timeout(heartbeat, reply.next()).await.ok() {
        Some(Next::End(Err(failure))) => return Err(failure),
        first => first,
    };
    let opening = envelope.opening();
    let events = move |next: Option<Next>, reply: Reply| match next {
        None => (HEARTBEAT.to_owned(), Some(reply)),
        Some(Next::Piece(piece)) => (envelope.piece(piece), Some(reply)),
        Some(Next::End(Ok(ending))) => (envelope.closing(&ending, wants_usage), None),
        Some(Next::End(Err(failure))) => (failure.event(), None),
    };
    let (first, reply) = events(first, reply);
    let rest = stream::unfold((reply, events), move |(reply, events)| async move {
        let mut reply = reply?;
        let (text, reply) = events(timeout(heartbeat, reply.next()).await.ok(), reply);
        Some((text, (reply, events)))
    });
    let body = stream::iter([opening + &first]).chain(rest).map(Ok::<_, Infallible>);
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
    Ok((headers, Body::from_stream(body)).into_response())
}
