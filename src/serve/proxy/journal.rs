//! The last requests and the last lines of the log, in memory only.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::backend::ChatRequest;
use crate::engine::relay::Purpose;
use crate::engine::trim::{Saving, json};
use crate::store::captures::Capture;
use crate::util::locked;

const KEPT_LINES: usize = 200;
const KEPT_EXCHANGES: usize = 20;
/// Of the bodies as they came. The newest stays whatever its size.
const KEPT_BYTES: usize = 2 << 20;

#[derive(Clone, Debug, Serialize)]
pub struct LogLine {
    pub at: Timestamp,
    pub text: String,
}

/// One request and what became of it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exchange {
    pub id: u64,
    pub at: Timestamp,
    pub model: String,
    pub purpose: Purpose,
    pub saving: Saving,
    pub prompt_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub seconds: f64,
    /// The finish reason, the error's code, or `cancelled`.
    pub outcome: String,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) accepted: bool,
    #[serde(skip)]
    pub(super) body: Bytes,
    #[serde(skip)]
    pub(super) request: ChatRequest,
}

impl Exchange {
    /// The JSON that the client sent, in a form that any parser reads.
    pub fn before(&self) -> String {
        json::mended(&String::from_utf8_lossy(&self.body)).into_owned()
    }

    /// The JSON after trimming and fitting, in OpenAI's form.
    pub fn after(&self) -> String {
        self.request.to_openai()
    }

    pub(super) fn capture(&self) -> anyhow::Result<Capture> {
        let (before, after) = (RawValue::from_string(self.before())?, RawValue::from_string(self.after())?);
        Ok(Capture { at: self.at, accepted: self.accepted, notes: self.notes.clone(), before, after })
    }

    fn summary(&self) -> String {
        let tokens = self
            .prompt_tokens
            .zip(self.output_tokens)
            .map(|(read, written)| format!(", {read} + {written} tokens"));
        let notes: String = self.notes.iter().map(|note| format!("; {note}")).collect();
        format!(
            "{}: {}{}, {:.1} s, {}{notes}",
            if self.purpose == Purpose::Compaction { "compaction" } else { &self.model },
            self.saving,
            tokens.unwrap_or_default(),
            self.seconds,
            self.outcome,
        )
    }
}

type Listener = Box<dyn Fn(&str) + Send + Sync>;

pub struct Journal {
    exchanges: Mutex<VecDeque<Arc<Exchange>>>,
    lines: Mutex<VecDeque<LogLine>>,
    listener: Listener,
}

impl Journal {
    pub(super) fn new(listener: Listener) -> Self {
        Self { exchanges: Mutex::default(), lines: Mutex::default(), listener }
    }

    /// Newest first.
    pub fn exchanges(&self) -> Vec<Arc<Exchange>> {
        locked(&self.exchanges).iter().cloned().collect()
    }

    /// Oldest first.
    pub fn lines(&self) -> Vec<LogLine> {
        locked(&self.lines).iter().cloned().collect()
    }

    pub fn log(&self, text: impl Into<String>) {
        let text = text.into().replace('\n', " ");
        (self.listener)(&text);
        let mut lines = locked(&self.lines);
        if lines.len() == KEPT_LINES {
            lines.pop_front();
        }
        lines.push_back(LogLine { at: Timestamp::now(), text });
    }

    pub(super) fn record(&self, mut exchange: Exchange) -> Arc<Exchange> {
        self.log(exchange.summary());
        let mut exchanges = locked(&self.exchanges);
        exchange.id = exchanges.front().map_or(1, |last| last.id + 1);
        let exchange = Arc::new(exchange);
        exchanges.push_front(exchange.clone());
        let mut bytes = 0;
        let fitting = exchanges.iter().take(KEPT_EXCHANGES).take_while(|kept| {
            bytes += kept.body.len();
            bytes <= KEPT_BYTES
        });
        let count = fitting.count().max(1);
        exchanges.truncate(count);
        exchange
    }
}
