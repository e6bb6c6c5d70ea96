//! Decoding a streamed reply, beside the usual way: each line parsed into a `serde_json::Value`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dsh_bench::backend::{Decoder, Event};
use serde_json::{Value, json};

const TOKENS: usize = 2000;
const WORDS: [&str; 6] = [" the", " disk", "磁盘", " \"full\"", ".\n", " again"];

fn ollama_line(text: &str, done: bool) -> String {
    let message = json!({"role": "assistant", "content": text});
    let line = json!({"model": "qwen3:8b", "created_at": "2026-01-01T00:00:00.123456789Z", "message": message, "done": done});
    format!("{line}\n")
}

fn sse_event(text: &str, done: bool) -> String {
    let chunk = json!({
        "choices": [{"finish_reason": done.then_some("stop"), "index": 0, "delta": {"content": text}}],
        "created": 1767225600,
        "id": "chatcmpl-0123456789abcdefghijklmnopqrstuv",
        "model": "qwen3-8b",
        "system_fingerprint": "b9222-0123456",
        "object": "chat.completion.chunk",
    });
    format!("data: {chunk}\n\n")
}

/// Each frame is fed on its own, as it would come from the network.
fn decode(native: bool, frames: &[String]) -> usize {
    let (mut decoder, mut length) = (Decoder::new(native), 0);
    for frame in frames {
        decoder.feed(frame.as_bytes());
        while let Some(Event::Content(text)) = decoder.next_event().expect("a valid stream") {
            length += text.len();
        }
    }
    length
}

fn parse_values(native: bool, frames: &[String]) -> usize {
    let length = |frame: &String| {
        let chunk: Value = serde_json::from_str(frame.trim_start_matches("data: ")).expect("valid JSON");
        let delta = if native { &chunk["message"] } else { &chunk["choices"][0]["delta"] };
        delta["content"].as_str().map_or(0, str::len)
    };
    frames.iter().map(length).sum()
}

fn stream(criterion: &mut Criterion) {
    for (name, native) in [("stream/ollama", true), ("stream/sse", false)] {
        let frame = if native { ollama_line } else { sse_event };
        let frames: Vec<_> = (1..=TOKENS).map(|n| frame(WORDS[n % WORDS.len()], n == TOKENS)).collect();
        assert_eq!(decode(native, &frames), parse_values(native, &frames));

        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(TOKENS as u64));
        group.bench_function("decoder", |b| b.iter(|| decode(native, black_box(&frames))));
        group.bench_function("value baseline", |b| b.iter(|| parse_values(native, black_box(&frames))));
        group.finish();
    }
}

criterion_group!(benches, stream);
criterion_main!(benches);
