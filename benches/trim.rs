//! What the proxy does to a request before it sends it: `cargo bench --bench trim`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dsh_bench::engine::relay::Job;
use dsh_bench::engine::trim::Trimmer;
use dsh_bench::store::config::proxy::ProxyConfig;
use dsh_bench::store::config::trim::TrimConfig;

use self::conversation::{Conversation, tool};

#[allow(dead_code)]
#[path = "../tests/it/trim/conversation.rs"]
mod conversation;
mod sim {
    pub const MODEL: &str = "bench";
}

fn trim(criterion: &mut Criterion) {
    let hidden = (0..15).map(|n| tool(&format!("plugin_{n}"), &["first", "second"], &["third"]));
    let first_step = hidden.fold(Conversation::new("Fix the bug."), Conversation::with_tool);
    let megabyte = (0..200).fold(first_step.clone(), |request, n| request.reads(&format!("{n}.txt"), 72));
    let (config, rules) = (TrimConfig::default(), ProxyConfig::default());
    let trimmer = Trimmer::new(&config).unwrap();

    for (name, body) in [("first step", first_step.json()), ("1 MB", megabyte.json())] {
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(body.len() as u64));
        group.bench_function("trim with new settings", |bench| {
            bench.iter(|| Trimmer::new(&config).unwrap().trim(black_box(&body)).unwrap());
        });
        group.bench_function("read and trim", |bench| {
            bench.iter(|| Job::prepare(black_box(&body), &trimmer, &rules).unwrap());
        });
        let job = Job::prepare(&body, &trimmer, &rules).unwrap();
        group.bench_function("write", |bench| bench.iter(|| black_box(&job.request).to_openai()));
    }
}

criterion_group!(benches, trim);
criterion_main!(benches);
