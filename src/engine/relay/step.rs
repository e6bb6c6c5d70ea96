//! An ordinary request. Text streams through at once; calls wait until the reply is whole and checked.

use std::collections::HashSet;
use std::mem::discriminant;

use serde_json::Value;

use super::fit::{Original, scaled};
use super::guard::Refusal;
use super::partial::PartlySeen;
use super::prepare::Job;
use super::{Ending, Output, Piece, Relay, SQUEEZE, leak, locked};
use crate::backend::{Error, Event, FinishReason, Message, Reply, Result, ToolCall};
use crate::dsh::prompt::Injected;

const DEEPEST_SQUEEZE: f64 = 0.15;

/// The client's side of a reply.
struct Client<'a> {
    output: &'a Output,
    has_text: bool,
}

impl Client<'_> {
    async fn send(&mut self, piece: Piece) {
        self.has_text |= matches!(piece, Piece::Content(_));
        // A client that has left drops this whole future.
        self.output.send(piece).await.ok();
    }

    async fn tell(&mut self, note: String) {
        self.send(Piece::Content(if self.has_text { format!("\n\n{note}") } else { note })).await;
    }
}

impl Relay {
    pub(super) async fn step(&self, job: &mut Job, output: &Output) -> Result<Ending> {
        let mut client = Client { output, has_text: false };
        let length = job.request.messages.len();
        let can_compact =
            job.request.messages.iter().filter(|message| message.role == "assistant").count() > 1;
        let mut squeeze = 1.0;
        loop {
            let fit = self.fit();
            let originals = fit.shorten_results(&mut job.request, squeeze);
            let outcome = self.converse(job, &originals, &mut client).await;
            job.request.messages.truncate(length);
            if let Err(error @ Error::Overflow { .. }) = &outcome
                && (self.learn_window(error) || !can_compact)
                && !job.accepted
            {
                // A compaction keeps the last step, so only a deeper cut can make that one fit.
                let refused = fit.size(&job.request);
                restore(job, originals);
                let helps = |job: &mut Job, squeeze| {
                    let cuts = self.fit().shorten_results(&mut job.request, squeeze);
                    let smaller = fit.size(&job.request) < scaled(refused, 0.98);
                    restore(job, cuts);
                    smaller
                };
                let deeper =
                    std::iter::successors(Some(squeeze.min(0.99)), |squeeze| Some(squeeze * SQUEEZE));
                match deeper
                    .take_while(|&squeeze| squeeze > DEEPEST_SQUEEZE)
                    .find(|&squeeze| helps(job, squeeze))
                {
                    Some(deeper) => squeeze = deeper,
                    None => return outcome,
                }
                continue;
            }
            if !originals.is_empty() {
                job.notes.push(format!("shortened {} tool result(s) to fit the window", originals.len()));
            }
            return outcome;
        }
    }

    /// Asks until a reply may be passed on. The model gets one more try for each kind of refusal.
    async fn converse(
        &self,
        job: &mut Job,
        originals: &[Original],
        client: &mut Client<'_>,
    ) -> Result<Ending> {
        let (mut refused, history) = (HashSet::new(), job.request.messages.len());
        loop {
            let sizes = self.fit().running_sizes(&job.request);
            let prompt = self.admit(job, &sizes).await?;
            let (mut reply, held) = self.listen(job, client).await?;
            let tokens = reply.finish.tokens;
            self.check_count(&job.request, &sizes, tokens.prompt)?;
            self.check_whole(job, &reply, prompt)?;
            if held && !reply.content.is_empty() && !recover_calls(job, &mut reply) {
                client.send(Piece::Content(reply.content.clone())).await;
            }
            let partly_seen = self.partly_seen(job, originals);

            let is_broken = |call: &ToolCall| serde_json::from_str::<Value>(&call.arguments).is_err();
            let at_cap = tokens.output.is_some_and(|written| written >= job.request.max_tokens);
            if reply.is_cut() || at_cap && reply.calls.iter().any(is_broken) {
                if let Some(call) = reply.calls.last() {
                    job.notes.push(format!("dropped a `{}` call that the output cap cut off", call.name));
                    client.tell(cut_call_note(call, job.request.max_tokens)).await;
                }
                return Ok(Ending::new(FinishReason::Length, tokens));
            }

            reply.calls.iter_mut().for_each(|call| complete(call, job));
            let verdicts: Vec<_> = reply
                .calls
                .iter()
                .map(|call| Refusal::of(call, job, &job.request.messages[..history], &partly_seen))
                .collect();
            let Some((call, refusal)) =
                reply.calls.iter().zip(&verdicts).find_map(|(c, v)| Some((c, v.as_ref()?)))
            else {
                let reason =
                    if reply.calls.is_empty() { FinishReason::Stop } else { FinishReason::ToolCalls };
                return Ok(Ending { calls: reply.calls, reason, tokens });
            };
            job.notes.push(format!("refused a call: {}", refusal.for_model(&call.name)));
            if !refused.insert(discriminant(refusal)) {
                client.tell(refusal.for_user(&call.name)).await;
                return Ok(Ending::new(FinishReason::Stop, tokens));
            }
            let mut attempt = reply.to_message();
            // Servers refuse a history with arguments that don't parse.
            attempt
                .calls
                .iter_mut()
                .filter(|call| is_broken(call))
                .for_each(|call| call.arguments = "{}".into());
            job.request.messages.push(attempt);
            for (call, verdict) in reply.calls.iter().zip(verdicts) {
                let result = verdict.map(|refusal| refusal.for_model(&call.name));
                let result =
                    result.unwrap_or("Error: not run, because another call in this step was refused.".into());
                job.request.messages.push(Message::tool(&call.id, result));
            }
        }
    }

    /// One reply, and whether its text was held back because it may be a call.
    async fn listen(&self, job: &mut Job, client: &mut Client<'_>) -> Result<(Reply, bool)> {
        let mut stream = self.llm.backend.stream(&job.request).await?;
        let mut reply = Reply::default();
        let extra = &job.request.extra;
        let wants_text =
            extra.contains_key("response_format") || extra.get("tool_choice").is_some_and(|c| c == "none");
        let mut held = job.request.tools.is_some() && !wants_text;
        while let Some(event) = stream.next().await? {
            job.accepted = true;
            match event {
                Event::Content(text) => {
                    reply.content += &text;
                    if !held {
                        client.send(Piece::Content(text)).await;
                    } else if !leak::may_become_call(&reply.content) {
                        held = false;
                        client.send(Piece::Content(reply.content.clone())).await;
                    }
                }
                Event::Thinking(text) => client.send(Piece::Thinking(text)).await,
                Event::Call(delta) => delta.add_to(&mut reply.calls),
                Event::Done(finish) => reply.finish = finish,
            }
        }
        Ok((reply, held))
    }

    /// An overflow, if the window has cut the reply.
    fn check_whole(&self, job: &Job, reply: &Reply, expected_prompt: u32) -> Result<()> {
        let (tokens, cap, window) = (reply.finish.tokens, job.request.max_tokens, self.window());
        let written = tokens.output.unwrap_or_else(|| self.llm.tokens.count(&reply.content).min(cap));
        let prompt = tokens.prompt.unwrap_or(expected_prompt);
        let at_lowered_cap = self.known_window().is_some() && job.cap != Some(cap) && written >= cap;
        let at_own_cap = job.cap.is_some_and(|own| written >= own);
        let at_window = prompt.saturating_add(written) >= scaled(window, 0.98);
        match reply.is_cut() && !at_own_cap && (at_lowered_cap || at_window) {
            true => Err(Error::Overflow { prompt: None, window: self.known_window() }),
            false => Ok(()),
        }
    }

    fn partly_seen(&self, job: &Job, originals: &[Original]) -> PartlySeen {
        let messages = &job.request.messages;
        let is_compacted = messages.iter().any(|m| Injected::of(&m.content) == Some(Injected::Checkpoint));
        let mut remembered = locked(&self.memory.partly_seen);
        let mut seen = if is_compacted { remembered.clone() } else { PartlySeen::default() };
        seen.add(messages, originals);
        remembered.remember(seen.clone());
        seen
    }
}

fn restore(job: &mut Job, originals: Vec<Original>) {
    for (index, text) in originals {
        job.request.messages[index].content = text;
    }
}

/// Turns a reply that is nothing but calls written as text into real calls, and says whether it did.
fn recover_calls(job: &mut Job, reply: &mut Reply) -> bool {
    if !reply.calls.is_empty() || reply.is_cut() {
        return false;
    }
    let leaked = leak::leaked_calls(&reply.content, &job.tools()).unwrap_or_default();
    let is_hidden = |name: &String| job.hides(name) && job.saving.hidden_tools.contains(name);
    if leaked.is_empty() || !leaked.iter().all(|call| call.valid || is_hidden(&call.name)) {
        return false;
    }
    let real = |call: leak::LeakedCall| ToolCall {
        id: String::new(),
        name: call.name,
        arguments: call.arguments.to_string(),
    };
    reply.calls = leaked.into_iter().map(real).collect();
    reply.content.clear();
    job.notes.push("made a real call of one that was written as text".into());
    true
}

/// Fills in what servers leave out: the id, and the arguments of a tool that needs none.
fn complete(call: &mut ToolCall, job: &Job) {
    if call.id.is_empty() {
        call.id = format!("call_{:016x}", rand::random::<u64>());
    }
    let needs_arguments = |name: &str| {
        leak::schema_of(name, &job.tools()).is_some_and(|schema| schema["required"][0].is_string())
    };
    if call.arguments.trim().is_empty() && !needs_arguments(&call.name) {
        call.arguments = "{}".into();
    }
}

fn cut_call_note(call: &ToolCall, cap: u32) -> String {
    format!(
        "dsh-bench dropped a `{}` call that was cut off at the output cap of {cap} tokens. Nothing was run. \
         Ask for the work in smaller pieces, or raise the cap.",
        call.name
    )
}
