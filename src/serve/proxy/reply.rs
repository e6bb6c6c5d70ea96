//! The response to a chat request. Its body owns the work, so a client that leaves cancels it.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::wire::{Envelope, Failure, HEARTBEAT};
use crate::engine::relay::{Ending, Output, Piece};

/// How far the model may run ahead of a client that reads slowly.
const QUEUED_PIECES: usize = 32;

pub type End = Result<Ending, Failure>;

/// All that has come since the last look. It goes to the client in one write.
#[derive(Default)]
struct News {
    pieces: Vec<Piece>,
    end: Option<End>,
}

/// Drives the work while it is read.
pub struct Reply {
    envelope: Envelope,
    work: BoxFuture<'static, End>,
    pieces: mpsc::Receiver<Piece>,
}

impl Reply {
    pub fn of<F: Future<Output = End> + Send + 'static>(
        envelope: Envelope,
        work: impl FnOnce(Output) -> F,
    ) -> Self {
        let (output, pieces) = mpsc::channel(QUEUED_PIECES);
        Self { envelope, work: work(output).boxed(), pieces }
    }

    /// Safe to cancel, but not to call after the end.
    async fn next(&mut self) -> News {
        let mut news = News::default();
        tokio::select! {
            biased;
            end = &mut self.work => news.end = Some(end),
            Some(piece) = self.pieces.recv() => news.pieces.push(piece),
        }
        news.pieces.extend(std::iter::from_fn(|| self.pieces.try_recv().ok()));
        news
    }

    pub async fn whole(mut self) -> Result<Response, Failure> {
        let (mut content, mut thinking) = (String::new(), String::new());
        loop {
            let News { pieces, end } = self.next().await;
            for piece in pieces {
                match piece {
                    Piece::Content(text) => content += &text,
                    Piece::Thinking(text) => thinking += &text,
                }
            }
            if let Some(end) = end {
                return Ok(Json(self.envelope.whole(content, thinking, &end?)).into_response());
            }
        }
    }

    /// The headers wait for one heartbeat at most, so that a quick failure still gets its own status.
    pub async fn streamed(mut self, wants_usage: bool, heartbeat: Duration) -> Result<Response, Failure> {
        let news = match timeout(heartbeat, self.next()).await.unwrap_or_default() {
            News { pieces, end: Some(Err(failure)) } if pieces.is_empty() => return Err(failure),
            news => news,
        };
        let mut opening = String::new();
        self.envelope.add_opening(&mut opening);
        let (first, reply) = self.with_events(opening, news, wants_usage);
        let rest = stream::unfold(reply, move |reply| async move {
            let mut reply = reply?;
            let news = timeout(heartbeat, reply.next()).await.unwrap_or_default();
            Some(reply.with_events(String::new(), news, wants_usage))
        });
        let body = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
        let headers = [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-cache")];
        Ok((headers, Body::from_stream(body)).into_response())
    }

    /// `events` with the news added, and this reply unless it has ended.
    fn with_events(self, mut events: String, news: News, wants_usage: bool) -> (String, Option<Self>) {
        if news.pieces.is_empty() && news.end.is_none() {
            events += HEARTBEAT;
        }
        news.pieces.into_iter().for_each(|piece| self.envelope.add_piece(&mut events, piece));
        match news.end {
            None => return (events, Some(self)),
            Some(Ok(ending)) => self.envelope.add_closing(&mut events, &ending, wants_usage),
            Some(Err(failure)) => events += &failure.event(),
        }
        (events, None)
    }
}
