//! Reading and folding logs, from bytes to patterns.

use std::ops::ControlFlow;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use dsh_bench::engine::input::Summary;
use dsh_bench::engine::patterns::{Miner, Patterns};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const LINES: usize = 50_000;

/// `#` becomes a number and `~` a random word.
const LOGS: [(&str, &[&str]); 5] = [
    (
        "text",
        &[
            "2027-01-02 10:#:#,# INFO [worker-#] shop.orders.Service: order # for 10.0.#.# saved in # ms",
            "2027-01-02 10:#:#,# ERROR [worker-#] shop.files.Store: cannot open /data/#/#.bin: ENOENT",
            "2027-01-02 10:#:#,# ERROR failed\njava.io.IOException: closed\n\tat shop.Store.read(Store.java:#)",
        ],
    ),
    (
        "access",
        &[
            r#"10.0.#.# - - [02/Jan/2027:10:#:# +0000] "GET /a/#?p=# HTTP/1.1" 200 # "-" "Mozilla/5.0 (X11; Linux)""#,
        ],
    ),
    (
        "json",
        &[
            r#"{"ts":"2027-01-02T10:#:#Z","level":"warn","msg":"slow query","ms":#,"status":503,"trace":"a#f#"}"#,
        ],
    ),
    ("chinese", &["2027-01-02 10:#:# [错误] 用户#调用支付接口失败，状态码：500，耗时#毫秒"]),
    ("no two lines alike", &["2027-01-02 10:#:# INFO ~ ~ ~ ~ ~ ~ ~ ~"]),
];

fn generate(forms: &[&str]) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut log = String::new();
    for form in forms.iter().cycle().take(LINES) {
        for character in form.chars().chain(['\n']) {
            match character {
                '#' => log += &random.random_range(10..60).to_string(),
                '~' => log.extend((0..7).map(|_| random.random_range('a'..='z'))),
                other => log.push(other),
            }
        }
    }
    log
}

fn fold(log: &str) -> Patterns {
    let mut miner = Miner::default();
    let read = Summary::default().read("log", log.as_bytes(), |line, place, _| {
        miner.push(line, place);
        ControlFlow::Continue(())
    });
    read.expect("text in memory can be read");
    miner.finish()
}

fn patterns(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("patterns");
    for (name, forms) in LOGS {
        let log = generate(forms);
        group.sample_size(10).throughput(Throughput::BytesDecimal(log.len() as u64));
        group.bench_function(name, |bencher| bencher.iter(|| fold(&log)));
    }
}

criterion_group!(benches, patterns);
criterion_main!(benches);
