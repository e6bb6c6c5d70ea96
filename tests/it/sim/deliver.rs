//! Sends frames on time, and applies faults to their bytes.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::Fault;
use super::state::OpenChat;

pub(super) struct Frame {
    /// Counted from the start of the prefill, so that timer errors do not add up.
    pub at: Duration,
    pub bytes: Bytes,
}

impl Frame {
    pub fn at_once(bytes: impl Into<Bytes>) -> Vec<Self> {
        vec![Self { at: Duration::ZERO, bytes: bytes.into() }]
    }
}

pub(super) async fn wait_until(deadline: Instant) {
    if deadline > Instant::now() {
        tokio::time::sleep_until(deadline).await;
    }
}

pub(super) struct Delivery {
    frames: VecDeque<Frame>,
    sent: usize,
    fault: Option<Fault>,
    start: Instant,
    open: OpenChat,
    _slot: OwnedSemaphorePermit,
}

impl Delivery {
    pub fn new(
        frames: Vec<Frame>,
        fault: Option<Fault>,
        start: Instant,
        open: OpenChat,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        Self { frames: frames.into(), sent: 0, fault, start, open, _slot: slot }
    }

    pub fn respond(self, status: u16, content_type: &str) -> Response {
        let body = futures_util::stream::unfold(self, |mut this| async { Some((this.next().await?, this)) });
        Response::builder()
            .status(status)
            .header("content-type", content_type)
            .body(Body::from_stream(body))
            .unwrap()
    }

    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        let mark = match self.fault {
            Some(
                Fault::Die(at) | Fault::Crash(at) | Fault::Cut(at) | Fault::Stall(at) | Fault::Split(at),
            ) => at,
            Some(Fault::Dribble(size)) => self.sent.next_multiple_of(size),
            _ => usize::MAX,
        };
        if self.sent == mark {
            // The server flushes only while the body has nothing ready.
            tokio::task::yield_now().await;
            match self.fault {
                Some(Fault::Stall(_)) => std::future::pending().await,
                Some(Fault::Cut(_)) => self.frames.clear(),
                Some(Fault::Die(_) | Fault::Crash(_)) => return Some(Err(self.die())),
                _ => {}
            }
        }
        let Some(frame) = self.frames.front_mut() else {
            self.open.finish();
            return None;
        };
        wait_until(self.start + frame.at).await;
        let room = match self.fault {
            Some(Fault::Dribble(size)) => size - self.sent % size,
            _ if mark > self.sent => mark - self.sent,
            _ => usize::MAX,
        };
        let mut bytes = Vec::from(frame.bytes.split_to(room.min(frame.bytes.len())));
        if frame.bytes.is_empty() {
            self.frames.pop_front();
        }
        if let Some(Fault::Corrupt(at, replacement)) = self.fault
            && let Some(byte) = at.checked_sub(self.sent).and_then(|index| bytes.get_mut(index))
        {
            *byte = replacement;
        }
        self.sent += bytes.len();
        Some(Ok(bytes.into()))
    }

    fn die(&mut self) -> io::Error {
        self.open.finish();
        if matches!(self.fault, Some(Fault::Crash(_))) {
            self.open.crash_server();
        }
        io::ErrorKind::ConnectionReset.into()
    }
}
