//! Properties of the stream decoder, on generated replies and on damaged ones.

use dsh_bench::backend::{Decoder, Error, FinishReason, Reply, ToolCall};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{decode, substance};

/// The ways in which servers frame the same events.
#[derive(Clone, Copy, Debug)]
enum Framing {
    Lines,
    Sse,
    SseTight,
    SseWithCrlfAndComments,
    SseOverManyLines,
}

impl Framing {
    fn frame(self, chunk: &Value) -> String {
        match self {
            Self::Lines => format!("{chunk}\n"),
            Self::Sse => format!("data: {chunk}\n\n"),
            Self::SseTight => format!("data:{chunk}\n"),
            Self::SseWithCrlfAndComments => {
                format!(": ping\r\n\r\nevent: message\r\nid: 7\r\ndata: {chunk}\r\n\r\n")
            }
            Self::SseOverManyLines => format!("data: {}\n\n", format!("{chunk:#}").replace('\n', "\ndata: ")),
        }
    }
}

#[derive(Debug)]
struct Sample {
    native: bool,
    bytes: Vec<u8>,
    meaning: String,
}

fn sample() -> impl Strategy<Value = Sample> {
    use Framing::{Lines, Sse, SseOverManyLines, SseTight, SseWithCrlfAndComments};
    let text =
        || prop_oneof![4 => "(?s).{0,12}", 1 => "(data: |\\[DONE\\]|\"error\"|\n\n|\u{feff}|\u{2028}){1,3}"];
    let framing =
        proptest::sample::select(&[Lines, Sse, SseTight, SseWithCrlfAndComments, SseOverManyLines][..]);
    (framing, any::<bool>(), vec(text(), 0..3), vec(text(), 0..6), vec(("[a-z]{1,8}", text()), 0..3))
        .prop_map(|(framing, marked, thinking, content, calls)| {
            let native = matches!(framing, Lines);
            let mut reply =
                Reply { thinking: thinking.concat(), content: content.concat(), ..Reply::default() };
            let mut deltas: Vec<_> = thinking.iter().map(|text| json!({"thinking": text})).collect();
            deltas.extend(content.iter().map(|text| json!({"content": text})));
            for (index, (name, text)) in calls.into_iter().enumerate() {
                let object = json!({"text": text});
                let arguments = object.to_string();
                let mut push =
                    |function| deltas.push(json!({"tool_calls": [{"index": index, "function": function}]}));
                if native {
                    push(json!({"name": name, "arguments": object}));
                } else {
                    push(json!({"name": name}));
                    arguments.chars().for_each(|piece| push(json!({"arguments": piece})));
                }
                reply.calls.push(ToolCall { id: String::new(), name, arguments });
                reply.finish.reason = FinishReason::ToolCalls;
            }
            let wrap = |delta| {
                if native { json!({"message": delta}) } else { json!({"choices": [{"delta": delta}]}) }
            };
            let last =
                if native { json!({"done": true}) } else { json!({"choices": [{"finish_reason": "stop"}]}) };
            let frames = deltas.into_iter().map(wrap).chain([last]).map(|chunk| framing.frame(&chunk));
            let mark = if marked { "\u{feff}" } else { "" };
            Sample {
                native,
                bytes: (mark.to_owned() + &frames.collect::<String>()).into(),
                meaning: substance(&reply),
            }
        })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_reply_means_the_same_in_any_framing_and_any_pieces(sample in sample(), size in 1..300usize) {
        prop_assert_eq!(substance(&decode(sample.native, sample.bytes.chunks(size)).unwrap()), sample.meaning);
    }

    #[test]
    fn the_start_of_a_reply_is_never_a_reply(sample in sample(), end: Index) {
        let end = end.index(sample.bytes.trim_ascii_end().len());
        prop_assert!(decode(sample.native, [&sample.bytes[..end]]).is_err());
    }

    /// A changed letter can't be noticed, but a line that no longer parses must not be skipped.
    #[test]
    fn a_stray_line_break_is_an_error_or_harmless(sample in sample(), at: Index) {
        let (before, after) = sample.bytes.split_at(at.index(sample.bytes.len()));
        if let Ok(reply) = decode(sample.native, [before, b"\n", after]) {
            prop_assert_eq!(substance(&reply), sample.meaning);
        }
    }

    #[test]
    fn damage_gives_the_same_outcome_however_it_is_split(
        sample in sample(),
        damage in vec((any::<Index>(), any::<u8>()), 1..6),
        size in 1..50usize,
    ) {
        let mut bytes = sample.bytes;
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let outcome = |size| decode(sample.native, bytes.chunks(size)).as_ref().map(substance).map_err(Error::to_string);
        prop_assert_eq!(outcome(size), outcome(usize::MAX));
    }
}

#[test]
fn a_stream_without_end_is_refused_at_a_limit() {
    let text = "x".repeat(1 << 16);
    let unclosed = format!("{{\"{}\":\n", &text[..60]);
    let words = Framing::Lines.frame(&json!({"message": {"content": text}}));
    let calls = Framing::Lines.frame(&json!({"message": {"tool_calls": [{"function": {"name": "a"}}]}}));
    for (native, piece) in [(false, &text), (false, &unclosed), (true, &words), (true, &calls)] {
        let result = decode(native, std::iter::repeat(piece.as_bytes()));
        assert!(matches!(result, Err(Error::BrokenStream(_))), "{piece:.40}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(100_000) + &"]".repeat(100_000);
    for key in ["error", "message", "unknown"] {
        assert!(decode(true, [format!("{{\"{key}\":{nested}}}\n").as_bytes()]).is_err());
    }
}

#[test]
fn nothing_is_read_past_a_damaged_line() {
    let mut decoder = Decoder::new(true);
    decoder.feed(b"{\"message\": ?}\n{\"done\": true}\n");
    assert!(decoder.next_event().is_err() && decoder.next_event().is_err());
}
