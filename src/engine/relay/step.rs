//! An ordinary request. Text streams through at once; calls wait until the reply is whole and checked.

use std::collections::HashSet;
use std::mem::discriminant;

use serde_json::Value;

use super::fit::{Fitted, Original, scaled};
use super::guard::Refusal;
use super::partial::PartlySeen;
use super::prepare::Job;
use super::{Ending, Output, Piece, Relay, SQUEEZE, calls, leak};
use crate::backend::{Error, Event, FinishReason, Message, Reply, Result, ToolCall};
use crate::dsh::prompt::Injected;
use crate::util::locked;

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
            let Fitted { originals, sizes } = self.fit().shorten_results(&mut job.request, squeeze);
            let size = sizes[sizes.len() - 1];
            let outcome = self.converse(job, &originals, sizes, &mut client).await;
            job.request.messages.truncate(length);
            let may_cut_deeper = match &outcome {
                Err(error @ Error::Overflow { .. }) => {
                    (self.learn_window(error) || !can_compact) && !job.accepted
                }
                _ => false,
            };
            if !may_cut_deeper {
                if !originals.is_empty() {
                    job.notes.push(format!("shortened {} tool result(s) to fit the window", originals.len()));
                }
                return outcome;
            }
            // A compaction keeps the last step, so only a deeper cut can make that one fit.
            restore(job, originals);
            let Some(deeper) = self.deeper_squeeze(job, squeeze, size) else { return outcome };
            squeeze = deeper;
        }
    }

    /// The mildest squeeze below `squeeze` that makes the request clearly smaller than its `refused` size.
    fn deeper_squeeze(&self, job: &mut Job, squeeze: f64, refused: u32) -> Option<f64> {
        let deeper = std::iter::successors(Some(squeeze.min(0.99)), |squeeze| Some(squeeze * SQUEEZE));
        deeper.take_while(|&squeeze| squeeze > DEEPEST_SQUEEZE).find(|&squeeze| {
            let Fitted { originals, sizes } = self.fit().shorten_results(&mut job.request, squeeze);
            restore(job, originals);
            sizes[sizes.len() - 1] < scaled(refused, 0.98)
        })
    }

    /// Asks until a reply may be passed on. The model gets one more try for each kind of refusal.
    async fn converse(
        &self,
        job: &mut Job,
        originals: &[Original],
        mut sizes: Vec<u32>,
        client: &mut Client<'_>,
    ) -> Result<Ending> {
        let (mut refused, history) = (HashSet::new(), job.request.messages.len());
        loop {
            let mut reply = self.checked_reply(job, &sizes, client).await?;
            let tokens = reply.finish.tokens;
            let partly_seen = self.partly_seen(job, originals);
            let at_cap = tokens.output.is_some_and(|written| written >= job.request.max_tokens);
            if reply.is_cut() || at_cap && reply.calls.iter().any(is_broken) {
                if let Some(call) = reply.calls.last() {
                    job.notes.push(format!("dropped a `{}` call that the output cap cut off", call.name));
                    client.tell(cut_call_note(call, job.request.max_tokens)).await;
                }
                return Ok(Ending::new(FinishReason::Length, tokens));
            }

            reply.calls.iter_mut().for_each(|call| calls::complete(call, job));
            let judge = |call| Refusal::of(call, job, &job.request.messages[..history], &partly_seen);
            let verdicts: Vec<_> = reply.calls.iter().map(judge).collect();
            let mut judged = reply.calls.iter().zip(&verdicts);
            let Some((call, refusal)) = judged.find_map(|(call, verdict)| Some((call, verdict.as_ref()?)))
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
            job.request.messages.extend(refused_step(&reply, verdicts));
            sizes = self.fit().running_sizes(&job.request);
        }
    }

    /// A reply whose prompt had room, and that the window has not cut. All of its text has gone to the client.
    async fn checked_reply(&self, job: &mut Job, sizes: &[u32], client: &mut Client<'_>) -> Result<Reply> {
        let prompt = self.admit(job, sizes).await?;
        let (mut reply, held) = self.listen(job, client).await?;
        self.check_count(job, sizes, reply.finish.tokens).await?;
        self.check_whole(job, &reply, prompt)?;
        if held && !reply.content.is_empty() && !calls::recover(&mut reply, job) {
            client.send(Piece::Content(reply.content.clone())).await;
        }
        Ok(reply)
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

fn is_broken(call: &ToolCall) -> bool {
    serde_json::from_str::<Value>(&call.arguments).is_err()
}

/// The reply as history, with a result for each of its calls, none of which was run.
fn refused_step(reply: &Reply, verdicts: Vec<Option<Refusal>>) -> impl Iterator<Item = Message> {
    let mut attempt = reply.to_message();
    // Servers refuse a history with arguments that don't parse.
    attempt.calls.iter_mut().filter(|call| is_broken(call)).for_each(|call| call.arguments = "{}".into());
    let results = reply.calls.iter().zip(verdicts).map(|(call, verdict)| match verdict {
        Some(refusal) => Message::tool(&call.id, refusal.for_model(&call.name)),
        None => Message::tool(&call.id, "Error: not run, because another call in this step was refused."),
    });
    [attempt].into_iter().chain(results)
}

fn cut_call_note(call: &ToolCall, cap: u32) -> String {
    format!(
        "dsh-bench dropped a `{}` call that was cut off at the output cap of {cap} tokens. Nothing was run. \
         Ask for the work in smaller pieces, or raise the cap.",
        call.name
    )
}
