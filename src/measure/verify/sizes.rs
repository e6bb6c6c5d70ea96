//! Where a request's bytes and tokens are, and how long it takes to read.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::samples::{Side, injected, is_context, is_system, tool_name};
use crate::backend::{self, ChatRequest, Message};
use crate::dsh::prompt::{self, Injected};
use crate::engine::llm::Llm;
use crate::engine::relay::tools_size;
use crate::engine::tokens::Estimator;

const LARGEST_SHOWN: usize = 8;
const QUOTED_CHARS: usize = 40;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Size {
    pub bytes: usize,
    pub tokens: u32,
}

/// A layer or a tool. A side on which it is absent has size 0.
#[derive(Debug, Serialize)]
pub struct Part {
    pub name: String,
    pub before: Size,
    pub after: Size,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub bytes: usize,
    pub tokens: u32,
    /// The backend counted them. Otherwise they are an estimate.
    pub tokens_exact: bool,
    pub tools: usize,
    /// The size of the prompt as the backend renders it.
    pub rendered_bytes: Option<usize>,
    /// One cold request.
    pub ttft_ms: Option<f64>,
}

/// Something large that is still sent.
#[derive(Debug, Serialize)]
pub struct Leftover {
    pub name: String,
    pub bytes: usize,
    /// The line for `[trim]` that drops it.
    pub setting: String,
}

/// Counts with the backend's tokenizer, where it offers that.
pub struct Counter<'a>(pub Option<&'a Llm>);

impl Counter<'_> {
    fn estimator(&self) -> Estimator {
        self.0.map(|llm| llm.tokens).unwrap_or_default()
    }

    pub async fn exact(&self, text: &str) -> Option<u32> {
        self.0?.backend.count_tokens(&self.0?.facts.id, text).await
    }

    pub fn estimate(&self, text: &str) -> u32 {
        self.estimator().count(text)
    }

    fn estimate_whole(&self, side: &Side) -> u32 {
        let tools: u32 = side.tools.iter().map(|tool| tools_size(&self.estimator(), &tool.to_string())).sum();
        tools + side.request.messages.iter().map(|message| self.estimator().message(message)).sum::<u32>()
    }

    fn for_model(&self, side: &Side) -> Option<(&Llm, ChatRequest)> {
        let llm = self.0?;
        let request = ChatRequest {
            tools: side.request.tools.clone(),
            ..llm.request(side.request.messages.clone(), 1)
        };
        Some((llm, request))
    }

    pub async fn rendered(&self, side: &Side) -> Option<String> {
        let (llm, request) = self.for_model(side)?;
        llm.backend.render(&request).await
    }

    pub async fn total(&self, side: &Side) -> Total {
        let exact = match self.for_model(side) {
            Some((llm, request)) => llm.backend.count_prompt(&request).await,
            None => None,
        };
        Total {
            bytes: side.bytes,
            tokens: exact.unwrap_or_else(|| self.estimate_whole(side)),
            tokens_exact: exact.is_some(),
            tools: side.tools.len(),
            rendered_bytes: self.rendered(side).await.map(|text| text.len()),
            ttft_ms: None,
        }
    }

    /// Has the model read the request, which also gives its exact size.
    pub async fn time(&self, side: &Side, total: &mut Total) -> backend::Result<()> {
        let Some((llm, request)) = self.for_model(side) else { return Ok(()) };
        let refuses_overflow = llm.backend.kind().refuses_overflow();
        if total.tokens >= llm.window && (total.tokens_exact || !refuses_overflow) {
            return Err(backend::Error::Overflow { prompt: Some(total.tokens), window: Some(llm.window) });
        }
        // This loads the model, and displaces the prompt from the cache of a server with no switch for that.
        llm.backend.stream(&llm.request(vec![Message::user("Hello")], 1)).await?.collect().await?;
        let reply = llm.backend.stream(&ChatRequest { cold: true, ..request }).await?.collect().await?;
        let first: Duration = reply.arrivals.first().copied().unwrap_or(reply.elapsed);
        total.ttft_ms = Some(first.as_secs_f64() * 1000.0);
        if let Some(tokens) = reply.finish.tokens.prompt {
            (total.tokens, total.tokens_exact) = (tokens, true);
        }
        Ok(())
    }

    /// Where only the whole can be counted, a part gets its estimated share of it.
    async fn size(&self, text: &str, is_schema: bool, (side, total): (&Side, &Total)) -> Size {
        let share = || {
            let estimate = if is_schema { tools_size(&self.estimator(), text) } else { self.estimate(text) };
            (u64::from(estimate) * u64::from(total.tokens) / u64::from(self.estimate_whole(side).max(1)))
                as u32
        };
        let tokens = if text.is_empty() { 0 } else { self.exact(text).await.unwrap_or_else(share) };
        Size { bytes: text.len(), tokens }
    }

    async fn part(
        &self,
        name: &str,
        is_schema: bool,
        text: impl Fn(&Side) -> String,
        sides: Sides<'_>,
    ) -> Part {
        let before = self.size(&text(sides[0].0), is_schema, sides[0]).await;
        Part { name: name.into(), before, after: self.size(&text(sides[1].0), is_schema, sides[1]).await }
    }

    pub async fn layers(&self, sides: Sides<'_>) -> Vec<Part> {
        fn texts<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
            let arguments = |message: &'a Message| message.calls.iter().map(|call| call.arguments.as_str());
            messages.flat_map(|message| arguments(message).chain([message.content.as_str()])).collect()
        }
        type Layer = fn(&Side) -> String;
        let layers: [(&str, Layer); 5] = [
            ("tools", |side| side.tools.iter().map(Value::to_string).collect()),
            ("system text", |side| texts(side.history().iter().filter(|message| is_system(message)))),
            ("context", |side| texts(side.history().iter().filter(|message| is_context(message)))),
            ("conversation", |side| texts(side.conversation())),
            ("ledger", |side| texts(side.request.messages[side.history().len()..].iter())),
        ];
        let mut parts = Vec::new();
        for (name, text) in layers {
            parts.push(self.part(name, name == "tools", text, sides).await);
        }
        parts.retain(|part| part.before.bytes + part.after.bytes > 0);
        parts
    }

    pub async fn tools(&self, sides: Sides<'_>) -> Vec<Part> {
        let mut parts = Vec::new();
        for name in sides[0].0.tools.iter().map(tool_name) {
            let json = |side: &Side| side.tool(name).map(Value::to_string).unwrap_or_default();
            parts.push(self.part(name, true, json, sides).await);
        }
        parts.sort_by_key(|part| std::cmp::Reverse((part.after.bytes, part.before.bytes)));
        parts
    }
}

/// Before and after.
pub type Sides<'a> = [(&'a Side, &'a Total); 2];

/// A list of sections replaces the default one, so a suggestion repeats the `dropped_sections`.
pub fn largest(before: &Side, after: &Side, dropped_sections: &[String]) -> Vec<Leftover> {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let block = |name: Option<&str>, text: &str, is_ours: bool| {
        let opening: String =
            text.trim().lines().next().unwrap_or_default().chars().take(QUOTED_CHARS).collect();
        let setting = match name {
            _ if is_ours => "`page` or `behaviour_text` replaces it".into(),
            Some(prompt::RUNTIME_CONTEXT) => "runtime_context = false".into(),
            Some(name) => {
                let others = dropped_sections.iter().map(String::as_str).filter(|other| *other != name);
                format!(
                    "drop_sections = [{}]",
                    others.chain([name]).map(quoted).collect::<Vec<_>>().join(", ")
                )
            }
            None => format!("drop_blocks = [{{ from = {} }}]", quoted(&opening)),
        };
        Leftover { name: name.map_or(format!("{opening}…"), String::from), bytes: text.len(), setting }
    };
    let sections = prompt::sections(after.system_text())
        .map(|s| block(s.name.as_deref(), s.text, !before.system_text().contains(s.text)));
    let context = after.history().iter().filter(|message| is_context(message));
    let context = context
        .map(|message| block(injected(message).and_then(Injected::section_name), &message.content, false));
    let tools = after.tools.iter().map(|tool| Leftover {
        name: format!("tool {}", tool_name(tool)),
        bytes: tool.to_string().len(),
        setting: format!("drop_tools = [{}]", quoted(tool_name(tool))),
    });
    let mut all: Vec<_> =
        sections.chain(context).chain(tools).filter(|leftover| leftover.bytes > 0).collect();
    all.sort_by_key(|leftover| std::cmp::Reverse(leftover.bytes));
    all.truncate(LARGEST_SHOWN);
    all
}
