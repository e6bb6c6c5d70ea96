//! One check for each parser. None may panic, hang or run out of memory, and each asserts more beside that.

use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;

use dsh_bench::backend::{Decoder, Event};
use dsh_bench::dsh::patch::{Author, Patch};
use dsh_bench::engine::guard::secrets;
use dsh_bench::engine::input::Place;
use dsh_bench::engine::patterns::Miner;
use dsh_bench::engine::relay::{Job, leak};
use dsh_bench::engine::transform::document::{Document, Format, Fragments, as_commonmark};
use dsh_bench::engine::trim::Trimmer;
use dsh_bench::launch::{footprint, gguf};
use dsh_bench::store::config::launch::CacheType;
use dsh_bench::store::config::proxy::ProxyConfig;
use dsh_bench::store::config::trim::{Preset, TrimConfig};
use serde::de::IgnoredAny;
use serde_json::json;

use crate::structure::{reworded, structure};

type Check = fn(&[u8]);

pub const ALL: [(&str, Check); 9] = [
    ("stream", stream),
    ("gguf", gguf_header),
    ("trim", |input| as_text(input, trim)),
    ("leak", |input| as_text(input, leaked_call)),
    ("markdown", |input| as_text(input, |text| segmenting(text, Format::Markdown))),
    ("html", |input| as_text(input, |text| segmenting(text, Format::Html))),
    ("patterns", |input| as_text(input, patterns)),
    ("secrets", |input| as_text(input, masking)),
    ("patch", |input| as_text(input, patch_file)),
];

fn as_text(input: &[u8], check: impl Fn(&str)) {
    check(&String::from_utf8_lossy(input));
}

/// How the network splits a reply changes nothing.
fn stream(input: &[u8]) {
    let outcome = |native, size| {
        let (mut decoder, mut pieces, mut text) = (Decoder::new(native), input.chunks(size), String::new());
        loop {
            match decoder.next_event().map_err(|error| error.to_string())? {
                Some(Event::Content(piece) | Event::Thinking(piece)) => text += &piece,
                Some(Event::Call(_)) => {}
                Some(Event::Done(finish)) => return Ok::<_, String>((text, finish.reason)),
                None => match pieces.next() {
                    Some(piece) => decoder.feed(piece),
                    None => decoder.close(),
                },
            }
        }
    };
    for native in [true, false] {
        assert_eq!(outcome(native, 3), outcome(native, usize::MAX));
    }
}

/// Whatever numbers a header claims, a larger context never takes less memory.
fn gguf_header(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    let Ok(metadata) = gguf::read(file.path()) else { return };
    let Some(shape) = footprint::Shape::from_metadata(|key| metadata.get(key)) else { return };
    let bytes = |context| (shape.kv_cache_bytes(context, CacheType::F16), shape.working_bytes(context));
    let (small, large) = (bytes(512), bytes(1 << 24));
    assert!(small.0 <= large.0 && small.1 <= large.1);
}

/// A request is refused, or comes out as JSON.
fn trim(body: &str) {
    static TRIMMERS: LazyLock<[Trimmer; 2]> = LazyLock::new(|| {
        [Preset::Light, Preset::Plus]
            .map(|preset| Trimmer::new(&TrimConfig { preset, ..Default::default() }).unwrap())
    });
    for trimmer in &*TRIMMERS {
        if let Ok(trimmed) = trimmer.trim(body) {
            serde_json::from_str::<IgnoredAny>(&trimmed.body).unwrap();
        }
        if let Ok(job) = Job::prepare(body, trimmer, &ProxyConfig::default()) {
            serde_json::from_slice::<IgnoredAny>(job.request.to_openai().as_ref()).unwrap();
        }
    }
}

/// A reply that turns out to be a valid call was held back from its first character on.
fn leaked_call(reply: &str) {
    let parameters = json!({
        "type": "object",
        "properties": {"file_path": {"type": "string"}, "limit": {"type": "integer"}},
        "required": ["file_path"],
    });
    let tools = [json!({"function": {"name": "read", "parameters": parameters}})];
    let calls = leak::leaked_calls(reply, &tools).unwrap_or_default();
    for call in calls.iter().filter(|call| call.valid) {
        assert!(call.name == "read" && call.arguments["file_path"].is_string());
        assert!(reply.char_indices().all(|(end, _)| leak::may_become_call(&reply[..end])));
    }
}

/// Equal answers give the source back, and answers full of markup add none.
fn segmenting(source: &str, format: Format) {
    let document = Document::parse(source.into(), format, &secrets::find(source), 80).unwrap();
    let spliced = |change: fn(&str) -> String| {
        let texts = document.segments().iter().map(|segment| &segment.text);
        let answers: HashMap<_, _> = texts.map(|text| (text, reworded(text, change))).collect();
        document.splice(&Fragments::default(), |segment| Some(&answers[&segment.text])).text
    };
    assert_eq!(spliced(str::to_owned), source);
    let garbled = spliced(|_| "# a | <b>*c* [d](e) `f".into());
    let markup = |text: &str| {
        let text = if format == Format::Markdown { as_commonmark(text) } else { text.into() };
        let mut markup = structure(&text, format).markup;
        // A heading with new words gets its old anchor as a tag.
        markup.retain(|part| !part.starts_with("code <a id=") && part != "code </a>");
        // Where tags are badly nested, opinions differ on which text is code.
        markup.retain(|part| !part.starts_with("String("));
        // Markup may move with its words.
        markup.sort_unstable();
        markup
    };
    // Dialects disagree on what is front matter, an attribute, a formula, an alert or a reference.
    let is_ambiguous =
        source.starts_with("---") || ["{", "$", "[!", "]["].iter().any(|mark| source.contains(mark));
    if format == Format::Html || !is_ambiguous {
        assert_eq!(markup(source), markup(&garbled), "{garbled}");
    }
}

/// Every line is counted once, under the pattern that it is assigned to.
fn patterns(log: &str) {
    let mut miner = Miner::assigning();
    for (text, line) in log.lines().zip(1..) {
        miner.push(text, Place { file: 0, line });
    }
    let found = miner.finish();
    let mut counts = vec![0; found.patterns.len()];
    found.assignments.iter().for_each(|&index| counts[index as usize] += 1);
    assert_eq!(found.assignments.len(), log.lines().count());
    assert!(found.patterns.iter().map(|pattern| pattern.count).eq(counts));
}

/// Secrets are found in order and apart, so that they can be cut out.
fn masking(text: &str) {
    let found = secrets::find(text);
    assert!(found.iter().all(|range| text.get(range.clone()).is_some()));
    assert!(found.windows(2).all(|pair| pair[0].end <= pair[1].start));
    assert!(found.is_empty() || secrets::mask(text).contains(secrets::MASK));
}

/// A patch file is refused, or gets the route in a form that reads back.
fn patch_file(text: &str) {
    let Ok(mut patch) = Patch::parse(text) else { return };
    let route = json!({"baseURL": "http://127.0.0.1:8787/v1", "models": [{"id": "a:1"}]});
    if patch.set_provider("fuzzed", &route, Author::Route, false).is_ok() {
        assert_eq!(Patch::parse(patch.text()).unwrap().provider("fuzzed"), Some(&route));
    }
}
