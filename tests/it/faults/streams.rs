//! One fault at every byte of a reply, over a real connection, in each wire format.

use std::time::Duration;

use dsh_bench::backend::{Backend, ChatRequest, Error, Kind, Patience, Reply};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{decode, substance};
use crate::backends::{ask, connect};
use crate::sim::{Answer, Chat, Fault, Flavour, Sim};
use crate::support::wait_until;

const AT_ONCE: usize = 64;

/// A server that answers a prompt of "N" with the fault at byte N, and what it says without one.
struct Trial {
    sim: Sim,
    backend: Backend,
    plain: bool,
    whole: String,
    body: Vec<u8>,
    /// The end of the line with the finish reason. From there on the answer is complete.
    finished_at: usize,
}

fn answer() -> Answer {
    Answer::text("磁盘 full").thinking("Hm").and_call("grep", json!({"re": "\\d"}))
}

/// Every flavour, and Ollama a second time through `/v1`.
async fn trials(fault: fn(usize) -> Fault) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (flavour, plain) in
        Flavour::ALL.map(|flavour| (flavour, false)).into_iter().chain([(Flavour::Ollama, true)])
    {
        let respond =
            move |chat: &Chat| chat.last().parse().map_or_else(|_| answer(), |at| answer().fault(fault(at)));
        // Without a cache, the figures in every reply have the same digits.
        let sim = Sim::of(flavour)
            .slots(AT_ONCE)
            .tokens_per_chunk(2)
            .without_prefix_cache()
            .respond(respond)
            .start();
        let backend = connect(&sim).await;
        let whole = substance(&backend.chat(&ChatRequest { plain, ..ask("none") }).await.unwrap());
        let body = String::from_utf8(sim.replies().remove(0)).unwrap();
        let reason = body.find(r#"_reason":""#).unwrap();
        let finished_at = reason + body[reason..].find('\n').unwrap();
        trials.push(Trial { sim, backend, plain, whole, body: body.into(), finished_at });
    }
    trials
}

impl Trial {
    async fn at_bytes(&self, step: usize, patience: Patience) -> Vec<(usize, Result<Reply, Error>)> {
        let call = async |at: usize| {
            let request = ChatRequest { plain: self.plain, patience, ..ask(&format!("{at:04}")) };
            (at, self.backend.chat(&request).await)
        };
        stream::iter((0..self.body.len()).step_by(step)).map(call).buffer_unordered(AT_ONCE).collect().await
    }

    /// For faults that use up a connection, and with it a port: each byte of the two formats, and a
    /// sample in the flavours that differ from llama-server only in their fields.
    fn sparing_step(&self) -> usize {
        if matches!(self.backend.kind(), Kind::Ollama | Kind::Llamacpp) && !self.plain { 1 } else { 13 }
    }

    fn expect_whole(&self, at: usize, result: &Result<Reply, Error>) {
        let got = result.as_ref().map(substance);
        assert_eq!(got.as_ref().ok(), Some(&self.whole), "{} at byte {at}: {got:?}", self.backend.kind());
    }

    /// A fault before the finish reason is the expected error. A later one may also leave the whole answer.
    fn expect_failure(&self, at: usize, result: &Result<Reply, Error>, expected: fn(&Error) -> bool) {
        match result {
            Ok(_) if at >= self.finished_at => self.expect_whole(at, result),
            _ => assert!(
                result.as_ref().is_err_and(expected),
                "{} at byte {at}: {result:?}",
                self.backend.kind()
            ),
        }
    }
}

fn is_broken(error: &Error) -> bool {
    matches!(error, Error::BrokenStream(_))
}

#[tokio::test]
async fn a_split_changes_nothing() {
    for trial in trials(Fault::Split).await {
        for (at, result) in trial.at_bytes(1, Patience::default()).await {
            trial.expect_whole(at, &result);
        }
    }
}

#[tokio::test]
async fn a_body_that_ends_early_is_an_error() {
    for trial in trials(Fault::Cut).await {
        for (at, result) in trial.at_bytes(1, Patience::default()).await {
            trial.expect_failure(at, &result, is_broken);
        }
    }
}

#[tokio::test]
async fn a_broken_connection_is_an_error() {
    for trial in trials(Fault::Die).await {
        for (at, result) in trial.at_bytes(trial.sparing_step(), Patience::default()).await {
            trial.expect_failure(at, &result, is_broken);
        }
    }
}

#[tokio::test]
async fn a_byte_that_is_not_text_is_an_error() {
    for trial in trials(|at| Fault::Corrupt(at, 0xff)).await {
        for (at, result) in trial.at_bytes(13, Patience::default()).await {
            trial.expect_failure(at, &result, is_broken);
        }
        let native = trial.backend.kind() == Kind::Ollama && !trial.plain;
        for (at, byte) in (0..trial.body.len()).flat_map(|at| [(at, 0), (at, 0xff)]) {
            let damaged = [&trial.body[..at], &[byte], &trial.body[at + 1..]];
            trial.expect_failure(at, &decode(native, damaged), is_broken);
        }
    }
}

#[tokio::test]
async fn a_stall_ends_in_an_error() {
    let limit = Duration::from_millis(20);
    for trial in trials(Fault::Stall).await {
        for (at, result) in
            trial.at_bytes(trial.sparing_step(), Patience { first_token: limit, between_tokens: limit }).await
        {
            trial.expect_failure(at, &result, |error| matches!(error, Error::Stalled { .. }));
        }
    }
}

#[tokio::test]
async fn a_reply_may_come_one_byte_at_a_time() {
    for trial in trials(Fault::Dribble).await {
        trial.expect_whole(1, &trial.backend.chat(&ChatRequest { plain: trial.plain, ..ask("1") }).await);
        assert_eq!(trial.sim.disconnects(), 0);
    }
}

#[tokio::test]
async fn a_server_that_never_answers_has_stalled() {
    let sim = Sim::ollama().always(answer().fault(Fault::Hang)).start();
    let patience = Patience { first_token: Duration::from_millis(50), ..Patience::default() };
    let result = connect(&sim).await.chat(&ChatRequest { patience, ..ask("Hi") }).await;
    assert!(matches!(result, Err(Error::Stalled { .. })), "{result:?}");
}

#[tokio::test]
async fn a_server_that_crashes_breaks_the_reply_and_is_then_unreachable() {
    let sim = Sim::llama().always(answer().fault(Fault::Crash(400))).start();
    let backend = connect(&sim).await;
    assert!(matches!(backend.chat(&ask("Hi")).await, Err(Error::BrokenStream(_))));
    drop(sim);
    // A connection left in the pool may break first.
    let mut errors =
        stream::iter(0..5).then(async |_| backend.chat(&ask("Hi")).await.unwrap_err()).boxed_local();
    assert!(errors.by_ref().any(async |error| matches!(error, Error::Unreachable { .. })).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_stream_frees_the_server() {
    let sim = Sim::ollama().speed(1e6, 0.1).always(Answer::endless()).start();
    let backend = connect(&sim).await;
    backend.stream(&ask("Go on")).await.unwrap().next().await.unwrap();
    wait_until("the server to see the client leave", || sim.disconnects() == 1);
}
