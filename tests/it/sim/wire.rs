//! Writes generated tokens in a flavour's format, each frame with the time at which it is due.

use std::time::Duration;

use serde_json::{Value, json};

use super::deliver::Frame;
use super::errors::Dialect;
use super::generate::{Channel, Output};
use super::{Answer, Builder, Chat, Fault, Flavour};

pub(super) struct Wire<'a> {
    pub config: &'a Builder,
    pub chat: &'a Chat,
    pub answer: &'a Answer,
    pub output: &'a Output,
}

/// Tokens of one channel that travel together.
struct Piece {
    at: Duration,
    channel: Channel,
    text: String,
    opens_channel: bool,
}

impl Wire<'_> {
    pub fn frames(&self) -> Vec<Frame> {
        let end = self.time_of(self.output.tokens.len());
        if !self.chat.stream {
            return vec![Frame { at: end, bytes: self.whole().to_string().into() }];
        }
        let mut lines = Vec::new();
        if self.config.flavour != Flavour::Ollama {
            lines.push((
                Duration::ZERO,
                self.chunk(json!({"role": "assistant", "content": ""}), None).to_string(),
            ));
        }
        let failure = match self.answer.fault {
            Some(Fault::Error(chunks, message)) => Some((chunks, message)),
            _ => None,
        };
        for piece in self.pieces().iter().take(failure.map_or(usize::MAX, |(chunks, _)| chunks)) {
            let delta = self.delta(piece);
            let line = if self.chat.native { self.native_line(delta) } else { self.chunk(delta, None) };
            lines.push((piece.at, line.to_string()));
        }
        match failure {
            Some((chunks, message)) => {
                lines.extend(self.failure(message).into_iter().map(|line| (self.time_of(chunks), line)))
            }
            None => lines.extend(self.ending().into_iter().map(|line| (end, line))),
        }
        let frame = |line| if self.chat.native { format!("{line}\n") } else { format!("data: {line}\n\n") };
        lines.into_iter().map(|(at, line)| Frame { at, bytes: frame(line).into() }).collect()
    }

    fn prefill(&self) -> Duration {
        Duration::from_secs_f64(
            (self.chat.prompt_tokens - self.chat.cached_tokens) as f64 / self.config.prefill,
        )
    }

    fn decode(&self, tokens: usize) -> Duration {
        Duration::from_secs_f64(tokens as f64 / self.config.decode)
    }

    /// Token 0 is ready when the prefill ends.
    fn time_of(&self, token: usize) -> Duration {
        self.prefill() + self.decode(token)
    }

    fn pieces(&self) -> Vec<Piece> {
        let (mut pieces, mut written) = (Vec::new(), 0);
        for run in self.output.tokens.chunk_by(|a, b| a.0 == b.0) {
            let channel = run[0].0;
            let whole_call = self.config.flavour == Flavour::Ollama && matches!(channel, Channel::Call(_));
            let size = if whole_call || !self.chat.stream { run.len() } else { self.config.tokens_per_chunk };
            for (index, tokens) in run.chunks(size).enumerate() {
                written += tokens.len();
                let text: String = tokens.iter().map(|(_, token)| token.as_str()).collect();
                // Ollama parses a call before it sends it, and swallows one that does not parse.
                if !whole_call || serde_json::from_str::<Value>(&text).is_ok() {
                    pieces.push(Piece {
                        at: self.time_of(written - 1),
                        channel,
                        text,
                        opens_channel: index == 0,
                    });
                }
            }
        }
        pieces
    }

    fn delta(&self, piece: &Piece) -> Value {
        let ollama = self.config.flavour == Flavour::Ollama;
        let mut delta = if ollama { json!({"role": "assistant", "content": ""}) } else { json!({}) };
        let reasoning = match self.config.flavour {
            _ if self.chat.native => "thinking",
            Flavour::Ollama | Flavour::Vllm => "reasoning",
            _ => "reasoning_content",
        };
        match piece.channel {
            Channel::Text => delta["content"] = json!(piece.text),
            Channel::Thinking => delta[reasoning] = json!(piece.text),
            Channel::Call(index) => delta["tool_calls"] = json!([self.call(index, piece)]),
        }
        delta
    }

    fn call(&self, index: usize, piece: &Piece) -> Value {
        let (id, name) = (format!("call_{:06}_{index}", self.chat.number), &self.answer.calls[index].name);
        if self.chat.native {
            let arguments: Value = serde_json::from_str(&piece.text).unwrap();
            json!({"id": id, "function": {"index": index, "name": name, "arguments": arguments}})
        } else if piece.opens_channel {
            json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": piece.text}})
        } else {
            json!({"index": index, "function": {"arguments": piece.text}})
        }
    }

    fn finish_reason(&self) -> &str {
        self.answer.finish.unwrap_or(match self.output.hit_limit {
            true => "length",
            false if self.answer.calls.is_empty() || self.chat.native => "stop",
            false => "tool_calls",
        })
    }

    fn ending(&self) -> Vec<String> {
        if self.chat.native {
            return vec![self.native_end(json!({"role": "assistant", "content": ""})).to_string()];
        }
        let mut chunks = vec![self.chunk(json!({}), Some(self.finish_reason()))];
        if self.config.reports_usage && self.chat.body["stream_options"]["include_usage"] == true {
            let mut usage = self.envelope(json!([]));
            usage["usage"] = self.usage();
            chunks.push(usage);
        }
        self.add_timings(chunks.last_mut().unwrap());
        chunks.iter().map(Value::to_string).chain(["[DONE]".into()]).collect()
    }

    fn failure(&self, message: &str) -> Vec<String> {
        let dialect = Dialect { flavour: self.config.flavour, native: self.chat.native };
        let error = dialect.error(500, message).body.to_string();
        match self.config.flavour {
            Flavour::Ollama if !self.chat.native => {
                let mut lost = self.chunk(json!({"role": "assistant", "content": ""}), None);
                lost["model"] = json!("");
                vec![lost.to_string()]
            }
            Flavour::Vllm => vec![error, "[DONE]".into()],
            _ => vec![error],
        }
    }

    fn whole(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": ""});
        for piece in self.pieces() {
            for (key, value) in self.delta(&piece).as_object().unwrap() {
                match (&mut message[key], value) {
                    (Value::Array(calls), Value::Array(more)) => calls.extend_from_slice(more),
                    (_, Value::String(text)) if text.is_empty() => {}
                    (field, _) => *field = value.clone(),
                }
            }
        }
        if self.chat.native {
            return self.native_end(message);
        }
        let mut reply =
            self.envelope(json!([{"index": 0, "message": message, "finish_reason": self.finish_reason()}]));
        if self.config.reports_usage {
            reply["usage"] = self.usage();
        }
        self.add_timings(&mut reply);
        reply
    }

    fn native_line(&self, message: Value) -> Value {
        json!({"model": self.chat.model, "created_at": "2026-01-01T00:00:00Z", "message": message, "done": false})
    }

    fn native_end(&self, message: Value) -> Value {
        let (written, load) = (self.output.tokens.len(), self.output.load);
        let mut line = self.native_line(message);
        line["done"] = json!(true);
        line["done_reason"] = json!(self.finish_reason());
        let figures = [
            ("total_duration", (load + self.time_of(written)).as_nanos() as usize),
            ("load_duration", load.as_nanos() as usize),
            ("prompt_eval_count", self.chat.prompt_tokens),
            ("prompt_eval_duration", self.prefill().as_nanos() as usize),
            ("eval_count", written),
            ("eval_duration", self.decode(written).as_nanos() as usize),
        ];
        for (name, figure) in figures.into_iter().filter(|(_, figure)| *figure > 0) {
            line[name] = json!(figure);
        }
        line
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        self.envelope(json!([{"index": 0, "delta": delta, "finish_reason": finish}]))
    }

    fn envelope(&self, choices: Value) -> Value {
        let fingerprint = match self.config.flavour {
            Flavour::Ollama => "fp_ollama",
            Flavour::Llama => "b1-sim",
            Flavour::Vllm => "vllm-0.33.0-5f1e",
            Flavour::LmStudio => &self.chat.model,
            Flavour::OpenAi => "fp_1",
        };
        json!({
            "id": "chatcmpl-1",
            "object": if self.chat.stream { "chat.completion.chunk" } else { "chat.completion" },
            "created": 1767225600,
            "model": self.chat.model,
            "system_fingerprint": fingerprint,
            "choices": choices,
        })
    }

    fn usage(&self) -> Value {
        let (read, written) = (self.chat.prompt_tokens, self.output.tokens.len());
        let mut usage =
            json!({"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written});
        if self.config.flavour == Flavour::Llama {
            usage["prompt_tokens_details"] = json!({"cached_tokens": self.chat.cached_tokens});
        }
        usage
    }

    fn add_timings(&self, last: &mut Value) {
        if self.config.flavour == Flavour::Llama {
            last["timings"] = json!({
                "cache_n": self.chat.cached_tokens,
                "prompt_n": self.chat.prompt_tokens - self.chat.cached_tokens,
                "prompt_ms": self.prefill().as_secs_f64() * 1e3,
                "predicted_n": self.output.tokens.len(),
                "predicted_ms": self.decode(self.output.tokens.len()).as_secs_f64() * 1e3,
            });
        }
    }
}
