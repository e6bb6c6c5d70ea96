//! Bytes of a reply to events, for SSE and for Ollama's lines of JSON. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::BytesMut;
use serde_json::value::RawValue;
use tokio_util::codec::{Decoder as _, LinesCodec};

use super::chunk::{Call, Chunk, Delta};
use super::secrets::Secrets;
use super::{CallDelta, Error, Event, Finish, FinishReason, Result};

/// Of all the text in a reply, and so of one chunk: Ollama sends a whole tool call on one line.
const LARGEST_REPLY: usize = 16 << 20;
const MOST_CALLS: usize = 1024;
/// Ollama stops a model that repeats one token more often than this, and sends no last line.
const OLLAMA_REPEAT_LIMIT: usize = 30;

/// Feed it bytes however they were split, and take events until `Done` or an error.
pub struct Decoder {
    native: bool,
    secrets: Secrets,
    lines: LinesCodec,
    buffer: BytesMut,
    /// JSON that spans lines: a multi-line SSE event, or a body that is not a stream at all.
    partial: String,
    events: VecDeque<Event>,
    /// The server's index and id of each call so far.
    calls: Vec<(Option<u64>, String)>,
    size: usize,
    /// The last piece of text, and how many times in a row it came.
    repeat: (String, usize),
    finish: Finish,
    finished: bool,
    closed: bool,
    failure: Option<Error>,
}

impl Decoder {
    /// `native` is Ollama's own format.
    pub fn new(native: bool) -> Self {
        Self {
            native,
            secrets: Secrets::default(),
            lines: LinesCodec::new_with_max_length(LARGEST_REPLY),
            buffer: BytesMut::new(),
            partial: String::new(),
            events: VecDeque::new(),
            calls: Vec::new(),
            size: 0,
            repeat: Default::default(),
            finish: Finish::default(),
            finished: false,
            closed: false,
            failure: None,
        }
    }

    pub(super) fn hiding(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Says that no more bytes will come.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// The next event, or `None` when more bytes are needed. An error is final.
    pub fn next_event(&mut self) -> Result<Option<Event>> {
        while self.failure.is_none() && self.events.is_empty() {
            let line = match self.closed {
                true => self.lines.decode_eof(&mut self.buffer),
                false => self.lines.decode(&mut self.buffer),
            };
            let read = match line {
                Ok(Some(line)) => self.line(line.trim_start_matches('\u{feff}')),
                Ok(None) if !self.closed => break,
                Ok(None) if self.partial.is_empty() => self.end(),
                Ok(None) => self.end_partial(),
                Err(error) => Err(Error::BrokenStream(error.to_string())),
            };
            self.failure = read.err();
        }
        self.failure.clone().map_or_else(|| Ok(self.events.pop_front()), Err)
    }

    fn line(&mut self, line: &str) -> Result<()> {
        let data = match line.split_once(':') {
            Some(("data", data)) => data.trim(),
            Some(("error", error)) => return self.server_error(error),
            Some(("" | "event" | "id" | "retry", _)) => return Ok(()),
            _ => line.trim(),
        };
        match (data, self.partial.is_empty()) {
            ("[DONE]", _) => self.end(),
            ("", true) => Ok(()),
            (_, true) => match serde_json::from_str(data) {
                Ok(chunk) => self.chunk(chunk),
                Err(error) if error.is_eof() && !self.native => self.extend_partial(data),
                Err(_) => Err(unreadable()),
            },
            (_, false) if line.is_empty() => self.end_partial(),
            (_, false) => self.extend_partial(data),
        }
    }

    fn extend_partial(&mut self, line: &str) -> Result<()> {
        self.partial.extend([line, "\n"]);
        within_limit(self.partial.len())
    }

    fn end_partial(&mut self) -> Result<()> {
        match serde_json::from_str(&std::mem::take(&mut self.partial)) {
            Ok(chunk) => self.chunk(chunk),
            Err(error) if error.is_eof() && self.closed => Err(unfinished()),
            Err(_) => Err(unreadable()),
        }
    }

    fn server_error(&mut self, body: &str) -> Result<()> {
        if self.native && body.contains("token repeat limit") {
            return self.cut_for_repeating();
        }
        Err(Error::from_body(200, &self.secrets.hide_in(body), ""))
    }

    /// The model is at fault, not the server, and a second try would go the same way.
    fn cut_for_repeating(&mut self) -> Result<()> {
        self.finish_with("length")?;
        self.end()
    }

    fn end(&mut self) -> Result<()> {
        if !self.finished && self.repeat.1 > OLLAMA_REPEAT_LIMIT {
            return self.cut_for_repeating();
        }
        if !self.finished || !self.partial.is_empty() {
            return Err(unfinished());
        }
        if self.finish.reason != FinishReason::Length {
            self.finish.reason =
                if self.calls.is_empty() { FinishReason::Stop } else { FinishReason::ToolCalls };
        }
        self.events.push_back(Event::Done(self.finish));
        Ok(())
    }

    fn chunk(&mut self, chunk: Chunk) -> Result<()> {
        if let Some(error) = chunk.error {
            return self.server_error(error.get());
        }
        let Finish { tokens, times, .. } = &mut self.finish;
        if let Some(timings) = chunk.timings {
            let duration = |ms: Option<f64>| Duration::try_from_secs_f64(ms? / 1000.0).ok();
            tokens.cached = timings.cache_n.or(tokens.cached);
            let whole = timings.cache_n.zip(timings.prompt_n).map(|(cached, new)| cached.saturating_add(new));
            (tokens.prompt, tokens.output) = (whole.or(tokens.prompt), timings.predicted_n.or(tokens.output));
            (times.prefill, times.decode) = (duration(timings.prompt_ms), duration(timings.predicted_ms));
        }
        // No prompt is empty: a server that counts nothing may send zeros.
        if let Some(usage) = chunk.usage.filter(|usage| usage.prompt_tokens != Some(0)) {
            tokens.prompt = usage.prompt_tokens.or(tokens.prompt);
            tokens.output = usage.completion_tokens.or(tokens.output);
            tokens.cached = usage.prompt_tokens_details.and_then(|d| d.cached_tokens).or(tokens.cached);
        }
        if chunk.done == Some(true) {
            (tokens.prompt, tokens.output) = (chunk.prompt_eval_count, chunk.eval_count);
            tokens.cached = chunk.prompt_eval_cached_count;
            times.load = chunk.load_duration.map(Duration::from_nanos);
            times.prefill = chunk.prompt_eval_duration.map(Duration::from_nanos);
            times.decode = chunk.eval_duration.map(Duration::from_nanos);
            self.delta(chunk.message)?;
            self.finish_with(chunk.done_reason.as_deref().unwrap_or("stop"))?;
            return self.end();
        }
        self.delta(chunk.message)?;
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(choice.delta.or(choice.message))?;
            if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
                self.finish_with(&reason)?;
            }
        }
        Ok(())
    }

    fn finish_with(&mut self, reason: &str) -> Result<()> {
        match reason {
            "length" | "max_tokens" => self.finish.reason = FinishReason::Length,
            "abort" | "error" | "content_filter" => {
                return Err(Error::BrokenStream(format!("the server ended it with `{reason}`")));
            }
            _ => {}
        }
        self.finished = true;
        Ok(())
    }

    fn delta(&mut self, delta: Option<Delta>) -> Result<()> {
        let Some(delta) = delta else { return Ok(()) };
        let filled = |text: &String| !text.is_empty();
        let thinking = [delta.thinking, delta.reasoning_content, delta.reasoning];
        if let Some(text) = thinking.into_iter().flatten().find(filled) {
            self.count_text(&text);
            self.events.push_back(Event::Thinking(text));
        }
        if let Some(text) = delta.content.filter(filled) {
            self.count_text(&text);
            self.events.push_back(Event::Content(text));
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.call(call);
            if self.calls.len() > MOST_CALLS {
                return Err(Error::BrokenStream(format!("it has more than {MOST_CALLS} tool calls")));
            }
        }
        within_limit(self.size)
    }

    fn count_text(&mut self, text: &str) {
        self.size += text.len();
        if self.native {
            let (last, times) = &mut self.repeat;
            *times = if last == text.trim() { *times + 1 } else { 1 };
            text.trim().clone_into(last);
        }
    }

    fn call(&mut self, call: Call) {
        let id = call.id.filter(|id| !id.is_empty());
        // Gateways give every call index 0, so a new id starts a new call whatever its index.
        let known = self.calls.iter().rposition(|(index, known_id)| {
            !self.native && *index == call.index.or(*index) && id.as_ref().is_none_or(|id| id == known_id)
        });
        let new_id =
            known.is_none().then(|| id.unwrap_or_else(|| format!("call_{:012x}", rand::random::<u64>())));
        self.calls.extend(new_id.clone().map(|id| (call.index, id)));
        let function = call.function.unwrap_or_default();
        let arguments = function.arguments.map_or("\"\"", RawValue::get);
        // A string of JSON text on OpenAI routes, the object itself on Ollama's.
        let arguments: String = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        let name = function.name.unwrap_or_default();
        let size = new_id.as_ref().map_or(0, String::len) + name.len() + arguments.len();
        if size > 0 {
            self.size += size;
            let index = known.unwrap_or(self.calls.len() - 1);
            self.events.push_back(Event::Call(CallDelta { index, id: new_id, name, arguments }));
        }
    }
}

fn within_limit(size: usize) -> Result<()> {
    if size > LARGEST_REPLY {
        return Err(Error::BrokenStream(format!("it is larger than {} MiB", LARGEST_REPLY >> 20)));
    }
    Ok(())
}

fn unfinished() -> Error {
    Error::BrokenStream("the server stopped without finishing it".into())
}

fn unreadable() -> Error {
    Error::BrokenStream("the server sent a piece that is not valid".into())
}
