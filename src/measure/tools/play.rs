//! One scenario or question put to the model, through the same trimming as the proxy's.

use regex::regex;
use serde_json::{Value, json};

use super::bfcl::Question;
use super::episode::Episode;
use super::result::{Call, Failure, Fault, Turn, Verdict};
use super::scenario::Scenario;
use super::toolset::{Harness, same_tool};
use crate::backend::{ChatRequest, Error, Reply, ToolCall};
use crate::engine::llm::Llm;
use crate::engine::relay::{chat_request, leak::leaked_calls};
use crate::engine::trim::request::Request;
use crate::engine::trim::{self, Trimmer};

pub(super) const DEFAULT_MAX_TOKENS: u32 = 512;
/// Each place that is tried for a leaked call costs a pass over the rest of the reply.
const MOST_LEAK_STARTS: usize = 200;

/// Why a scenario ended without a pass.
pub(super) enum Stop {
    Failed(Fault),
    NotOffered(String),
    Backend(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

pub(super) struct Player<'a> {
    pub llm: &'a Llm,
    pub trimmer: Option<&'a Trimmer>,
    pub first_prompt_tokens: Option<u32>,
    pub transcript: Vec<Turn>,
    pub given_turns: usize,
}

/// A reply, reduced to what is judged.
struct Said {
    text: String,
    calls: Vec<Call>,
    is_cut: bool,
}

impl<'a> Player<'a> {
    pub fn new(llm: &'a Llm, trimmer: Option<&'a Trimmer>) -> Self {
        Self { llm, trimmer, first_prompt_tokens: None, transcript: Vec::new(), given_turns: 0 }
    }

    pub async fn scenario(
        &mut self,
        scenario: &Scenario,
        harness: &Harness,
        preamble: &[Turn],
    ) -> Result<(), Stop> {
        if let Some(tool) = scenario.written_tools().find(|tool| harness.find(tool).is_none()) {
            return Err(Stop::NotOffered(tool.into()));
        }
        let mut episode = Episode::new(scenario, harness);
        self.given_turns = episode.turns.len();
        let cap = scenario.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        loop {
            let turns = [preamble, &episode.turns].concat();
            let (request, offered) = self.request(harness, &turns, cap)?;
            if let Some(tool) =
                episode.awaited_tool().filter(|tool| !offered.iter().any(|name| same_tool(name, tool)))
            {
                return Err(Stop::NotOffered(tool.into()));
            }
            self.transcript.clone_from(&episode.turns);
            let said = self.ask(request).await?;
            said.check_form(harness)?;
            if let Some(call) = said.calls.iter().find(|call| !offered.contains(&call.name)) {
                return Err(Failure::UnknownTool.fault(call).into());
            }
            if let Some(verdict) = episode.step(&said.text, &said.calls) {
                self.transcript = episode.turns;
                return Ok(verdict?);
            }
        }
    }

    /// BFCL looks at the calls alone, so the text matters only in naming a failure.
    pub async fn question(&mut self, question: &Question) -> Result<(), Stop> {
        let cap = DEFAULT_MAX_TOKENS + question.answer_tokens();
        let (request, _) = self.request(&question.harness, &question.turns, cap)?;
        self.transcript.clone_from(&question.turns);
        self.given_turns = question.turns.len();
        let said = self.ask(request).await?;
        said.check_for_leaked_call(&question.harness)?;
        let verdict = question.judge(&said.calls);
        if verdict.is_err() && (said.is_cut || said.calls.is_empty()) {
            said.check_form(&question.harness)?;
        }
        Ok(verdict?)
    }

    /// The request as the backend gets it, and the names of the tools that are left in it.
    fn request(
        &self,
        harness: &Harness,
        turns: &[Turn],
        cap: u32,
    ) -> Result<(ChatRequest, Vec<String>), Stop> {
        let unusable = |error: trim::Error| Stop::Backend(Error::BadRequest(error.to_string()));
        let body = openai_request(harness, turns).to_string();
        let mut request = Request::parse(&body).map_err(unusable)?;
        let offered = match self.trimmer {
            Some(trimmer) => trimmer.apply(&mut request, body.len()).map_err(unusable)?.kept_tools,
            None => harness.tools.iter().map(|tool| tool.name.clone()).collect(),
        };
        let ChatRequest { messages, tools, .. } = chat_request(request).map_err(unusable)?;
        Ok((ChatRequest { tools, ..self.llm.request(messages, cap) }, offered))
    }

    async fn ask(&mut self, request: ChatRequest) -> Result<Said, Stop> {
        let (estimate, cap, window) = (self.llm.tokens.prompt(&request), request.max_tokens, self.llm.window);
        let reply = match self.llm.chat(request).await {
            Ok(reply) => reply,
            Err(Error::EmptyReply) => Reply::default(),
            Err(error @ Error::ThinkingOnly) => Failure::CutOff.because(error)?,
            Err(Error::ToolsRefused(why)) => Failure::ToolsRefused.because(why)?,
            Err(Error::Server { message, .. } | Error::BrokenStream(message))
                if regex!("(?i)pars(e|ing) (tool|input)").is_match(&message) =>
            {
                Failure::MalformedCall.because(message)?
            }
            Err(error) => return Err(Stop::Backend(error)),
        };
        let prompt = reply.finish.tokens.prompt.unwrap_or(estimate);
        self.first_prompt_tokens.get_or_insert(prompt);
        let is_cut = reply.is_cut();
        if is_cut && prompt.saturating_add(cap) > window {
            return Err(Stop::Backend(Error::Overflow { prompt: Some(prompt), window: Some(window) }));
        }
        let said =
            Said { calls: reply.calls.into_iter().map(parse_call).collect(), text: reply.content, is_cut };
        self.transcript.push(Turn::Assistant { text: said.text.clone(), calls: said.calls.clone() });
        Ok(said)
    }
}

fn parse_call(ToolCall { name, arguments, .. }: ToolCall) -> Call {
    let parsed = if arguments.trim().is_empty() { Ok(json!({})) } else { serde_json::from_str(&arguments) };
    Call { name, arguments: parsed.unwrap_or(Value::String(arguments)) }
}

impl Said {
    /// The faults that lie in the reply's form, whatever the task.
    fn check_form(&self, harness: &Harness) -> Verdict {
        if ["<think>", "</think>", "[THINK]", "<|channel|>analysis"]
            .iter()
            .any(|mark| self.text.contains(mark))
        {
            return Failure::LeakedThinking.because(&self.text);
        }
        self.check_for_leaked_call(harness)?;
        if self.is_cut {
            return Failure::CutOff.because(&self.text);
        }
        if self.calls.is_empty() && self.text.trim().is_empty() {
            return Failure::EmptyReply.because("no text and no call");
        }
        Ok(())
    }

    /// The proxy runs only a reply that is nothing but calls. Here a remark before them still shows the leak.
    fn check_for_leaked_call(&self, harness: &Harness) -> Verdict {
        if !self.calls.is_empty() {
            return Ok(());
        }
        let tools = harness.declarations();
        let leaks_from = |start: usize| {
            let calls = leaked_calls(&self.text[start..], &tools).unwrap_or_default();
            calls.iter().any(|call| start == 0 || harness.find(&call.name).is_some())
        };
        let starts = self.text.match_indices(['\n', '<', '[', '{']).map(|(start, _)| start);
        if starts.take(MOST_LEAK_STARTS).chain([0]).any(leaks_from) {
            Failure::LeakedCall.because(&self.text)
        } else {
            Ok(())
        }
    }
}

/// The conversation as DSH would send it.
fn openai_request(harness: &Harness, turns: &[Turn]) -> Value {
    // Mistral's template takes only ids of nine letters or digits.
    let id = |number: &mut usize| {
        *number += 1;
        format!("call{number:05}")
    };
    let (mut called, mut answered) = (0, 0);
    let system = (!harness.system.is_empty()).then(|| json!({"role": "system", "content": harness.system}));
    let messages = turns.iter().map(|turn| match turn {
        Turn::User { text } => json!({"role": "user", "content": text}),
        Turn::Tool { text } => json!({"role": "tool", "content": text, "tool_call_id": id(&mut answered)}),
        Turn::Assistant { text, calls } => {
            let calls = calls.iter().map(|call| {
                let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
                json!({"id": id(&mut called), "type": "function", "function": function})
            });
            json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Value>()})
        }
    });
    let mut request = json!({"messages": system.into_iter().chain(messages).collect::<Value>()});
    if !harness.tools.is_empty() {
        request["tools"] = harness.declarations().into();
    }
    request
}
