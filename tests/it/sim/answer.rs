//! What the simulated model says, and what goes wrong on the way to the client.

use std::time::Duration;

use serde_json::Value;

use super::{Chat, fill};

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// JSON text, which need not be valid.
    pub arguments: String,
}

/// Positions are bytes of the reply's body.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The connection breaks.
    Die(usize),
    /// The whole server stops.
    Crash(usize),
    /// The body ends early, with correct HTTP framing.
    Cut(usize),
    /// Nothing more is sent, and the connection stays open.
    Stall(usize),
    /// Not even the headers are sent.
    Hang,
    /// This byte is replaced with that one.
    Corrupt(usize, u8),
    /// The body arrives whole, with a break between writes here.
    Split(usize),
    /// The body arrives whole, in writes of this many bytes.
    Dribble(usize),
    /// After this many chunks, the flavour's own form of an error in mid-stream.
    Error(usize, &'static str),
}

/// Replaces generation.
#[derive(Clone, Debug)]
pub(super) enum Canned {
    Error(u16, String),
    Raw(u16, Vec<u8>),
}

/// The server cuts an answer at `max_tokens` and finishes with `length`. The default is an empty answer.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Answer {
    pub(super) text: String,
    pub(super) thinking: String,
    pub(super) calls: Vec<Call>,
    pub(super) endless: bool,
    pub(super) finish: Option<&'static str>,
    pub(super) delay: Duration,
    pub(super) fault: Option<Fault>,
    pub(super) canned: Option<Canned>,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn json(value: Value) -> Self {
        Self::text(value.to_string())
    }

    pub fn call(name: &str, arguments: impl ToString) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// Words until `max_tokens` or the window stops them.
    pub fn endless() -> Self {
        Self { endless: true, ..Self::default() }
    }

    /// Valid and without meaning: the schema filled in, or else one sentence.
    pub fn plausible(chat: &Chat) -> Self {
        chat.schema
            .as_ref()
            .map_or_else(|| Self::text("Hello from the simulator."), |schema| Self::json(fill(schema)))
    }

    /// An HTTP error in the flavour's own shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self { canned: Some(Canned::Error(status, message.into())), ..Self::default() }
    }

    /// Exactly this body.
    pub fn raw(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { canned: Some(Canned::Raw(status, body.into())), ..Self::default() }
    }

    /// `arguments` is a JSON value, or text for arguments that do not parse.
    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push(Call { name: name.into(), arguments: arguments.to_string() });
        self
    }

    /// Reasoning that is sent whatever the request asked for.
    pub fn thinking(self, thinking: impl Into<String>) -> Self {
        Self { thinking: thinking.into(), ..self }
    }

    pub fn finish(self, reason: &'static str) -> Self {
        Self { finish: Some(reason), ..self }
    }

    /// Extra silence before the first token, which the reported times leave out.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn fault(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }
}
