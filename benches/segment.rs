//! Taking the prose out of a document and splicing it back, beside the bare parser on the same text.

use std::collections::HashMap;
use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dsh_bench::engine::guard::secrets;
use dsh_bench::engine::transform::document::{Document, Format, Fragments};

/// A 200-page manual.
const DOCUMENT_BYTES: usize = 500_000;
const SEGMENT_BYTES: usize = 1_200;

const MARKDOWN: &str = "## Step @\n\nRun `make @` as [the guide](guide.md#@) says, and **wait** until the last of the\n\
    checks has passed. Nothing is written before that, so it is safe to stop at step @.\n\n- 第 @ 项，检查*磁盘*空间。\n\n\
    | Option | Meaning |\n|---|---|\n| `-@` | Try again after @ seconds |\n\n```sh\nmake all\nmake check\n```\n\n";
const HTML: &str = "<h2 id=\"s@\">Step @</h2>\n<p>Run <code>make @</code> as <a href=\"guide.html#@\">the guide</a> says, \
    &amp; <b>wait</b> until the last of the\nchecks has passed. Nothing is written before that, so it is safe to stop at \
    step @.</p>\n<ul><li>第 @ 项，检查<em>磁盘</em>空间。</li></ul>\n<pre class=\"sh\">make all\nmake check</pre>\n";

fn parse(source: &str, format: Format) -> Document {
    Document::parse(source.into(), format, &secrets::find(source), SEGMENT_BYTES).expect("within the limits")
}

fn segment(criterion: &mut Criterion) {
    for (name, format, section) in [("markdown", Format::Markdown, MARKDOWN), ("html", Format::Html, HTML)] {
        let sections = 0..DOCUMENT_BYTES / section.len();
        let source: String = sections.map(|number| section.replace('@', &number.to_string())).collect();
        let document = parse(&source, format);
        let answers: HashMap<_, _> =
            document.segments().iter().map(|segment| (&segment.text, segment.text.to_uppercase())).collect();

        let mut group = criterion.benchmark_group(format!("segment/{name}"));
        group.throughput(Throughput::Bytes(source.len() as u64));
        group.bench_function("bare parser", |bencher| {
            bencher.iter(|| match format {
                Format::Html => html5gum::Tokenizer::new(black_box(source.as_str())).count(),
                _ => pulldown_cmark::Parser::new_ext(
                    black_box(&source),
                    pulldown_cmark::Options::ENABLE_TABLES,
                )
                .count(),
            });
        });
        group.bench_function("take out", |bencher| bencher.iter(|| parse(black_box(&source), format)));
        group.bench_function("splice and verify", |bencher| {
            bencher.iter(|| document.splice(&Fragments::default(), |segment| Some(&answers[&segment.text])));
        });
        group.finish();
    }
}

criterion_group!(benches, segment);
criterion_main!(benches);
