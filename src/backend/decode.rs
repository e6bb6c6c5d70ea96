//! Bytes of a reply to events, for SSE and for Ollama's lines of JSON. No I/O.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::BytesMut;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::codec::{Decoder as _, LinesCodec};

use super::{CallDelta, Error, Event, Finish, FinishReason, Result};

/// Ollama sends a whole tool call, which may be a whole file, on one line.
const LONGEST_LINE: usize = 16 << 20;

/// One chunk in either format; no field name means two things.
#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    error: Option<&'a RawValue>,
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Usage>,
    timings: Option<Timings>,
    message: Option<Delta<'a>>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u32>,
    prompt_eval_cached_count: Option<u32>,
    eval_count: Option<u32>,
    load_duration: Option<u64>,
    prompt_eval_duration: Option<u64>,
    eval_duration: Option<u64>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Option<Delta<'a>>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta<'a> {
    content: Option<String>,
    thinking: Option<String>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
    #[serde(borrow)]
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<u64>,
    id: Option<String>,
    #[serde(borrow)]
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
struct Function<'a> {
    name: Option<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<PromptDetails>,
}

#[derive(Deserialize)]
struct PromptDetails {
    cached_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Timings {
    cache_n: Option<u32>,
    prompt_ms: Option<f64>,
    predicted_ms: Option<f64>,
}

/// Feed it bytes however they were split, and take events until `Done` or an error.
pub struct Decoder {
    native: bool,
    lines: LinesCodec,
    buffer: BytesMut,
    /// JSON that spans lines: a multi-line SSE event, or a body that is not a stream at all.
    partial: String,
    events: VecDeque<Event>,
    /// The server's index and id of each call so far.
    calls: Vec<(Option<u64>, String)>,
    finish: Finish,
    finished: bool,
    closed: bool,
}

impl Decoder {
    /// `native` is Ollama's own format.
    pub fn new(native: bool) -> Self {
        Self {
            native,
            lines: LinesCodec::new_with_max_length(LONGEST_LINE),
            buffer: BytesMut::new(),
            partial: String::new(),
            events: VecDeque::new(),
            calls: Vec::new(),
            finish: Finish::default(),
            finished: false,
            closed: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// Says that no more bytes will come.
    pub fn close(&mut self) {
        self.closed = true;
    }

    /// The next event, or `None` when more bytes are needed.
    pub fn next_event(&mut self) -> Result<Option<Event>> {
        loop {
            if let Some(event) = self.events.pop_front() {
                return Ok(Some(event));
            }
            let line = match self.closed {
                true => self.lines.decode_eof(&mut self.buffer),
                false => self.lines.decode(&mut self.buffer),
            };
            match line.map_err(|error| Error::BrokenStream(error.to_string()))? {
                Some(line) => self.line(&line)?,
                None if self.closed => self.end()?,
                None => return Ok(None),
            }
        }
    }

    fn line(&mut self, line: &str) -> Result<()> {
        let data = match line.split_once(':') {
            Some(("data", data)) => data.trim(),
            Some(("error", error)) => return Err(Error::from_body(200, error, "")),
            Some(("" | "event" | "id" | "retry", _)) => return Ok(()),
            _ => line.trim(),
        };
        if data == "[DONE]" {
            return self.end();
        }
        if data.is_empty() {
            return Ok(());
        }
        let mut joined = std::mem::take(&mut self.partial);
        let text = if joined.is_empty() {
            data
        } else {
            joined += data;
            &joined
        };
        match serde_json::from_str(text) {
            Ok(chunk) => self.chunk(chunk),
            Err(error) if error.is_eof() && text.len() < LONGEST_LINE >> 6 => {
                self.partial = format!("{text}\n");
                Ok(())
            }
            Err(error) => Err(Error::BrokenStream(format!("the server sent something unreadable ({error})"))),
        }
    }

    fn end(&mut self) -> Result<()> {
        if !self.finished || !self.partial.is_empty() {
            return Err(Error::BrokenStream("the server stopped without finishing it".into()));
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
            return Err(Error::from_body(200, error.get(), ""));
        }
        let Finish { tokens, times, .. } = &mut self.finish;
        if let Some(usage) = chunk.usage {
            (tokens.prompt, tokens.output) = (usage.prompt_tokens, usage.completion_tokens);
            tokens.cached = usage.prompt_tokens_details.and_then(|d| d.cached_tokens).or(tokens.cached);
        }
        if let Some(timings) = chunk.timings {
            let duration = |ms: Option<f64>| Duration::try_from_secs_f64(ms? / 1000.0).ok();
            tokens.cached = timings.cache_n.or(tokens.cached);
            (times.prefill, times.decode) = (duration(timings.prompt_ms), duration(timings.predicted_ms));
        }
        if chunk.done == Some(true) {
            (tokens.prompt, tokens.output) = (chunk.prompt_eval_count, chunk.eval_count);
            tokens.cached = chunk.prompt_eval_cached_count;
            times.load = chunk.load_duration.map(Duration::from_nanos);
            times.prefill = chunk.prompt_eval_duration.map(Duration::from_nanos);
            times.decode = chunk.eval_duration.map(Duration::from_nanos);
            self.delta(chunk.message);
            self.finish_with(chunk.done_reason.as_deref().unwrap_or("stop"))?;
            return self.end();
        }
        self.delta(chunk.message);
        if let Some(choice) = chunk.choices.into_iter().flatten().next() {
            self.delta(choice.delta.or(choice.message));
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

    fn delta(&mut self, delta: Option<Delta>) {
        let Some(delta) = delta else { return };
        let filled = |text: &String| !text.is_empty();
        let thinking = [delta.thinking, delta.reasoning_content, delta.reasoning];
        self.events.extend(thinking.into_iter().flatten().find(filled).map(Event::Thinking));
        self.events.extend(delta.content.filter(filled).map(Event::Content));
        for call in delta.tool_calls.into_iter().flatten() {
            self.call(call);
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
        self.events.push_back(Event::Call(CallDelta {
            index: known.unwrap_or(self.calls.len() - 1),
            id: new_id,
            name: function.name.unwrap_or_default(),
            // A string of JSON text on OpenAI routes, the object itself on Ollama's.
            arguments: serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into()),
        }));
    }
}
