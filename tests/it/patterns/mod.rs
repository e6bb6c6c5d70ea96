//! `patterns`, and the input that it shares with delegation.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::support::Bench;

const LOG: &str = "10:00:01 错误 数据库连接超时，耗时30秒\n10:00:02 INFO GET /a 200\n\
                   10:00:03 错误 数据库连接超时，耗时31秒\n\n10:00:04 INFO GET /b 500\n";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn counts(result: &Value) -> Vec<u64> {
    result["patterns"].as_array().unwrap().iter().map(|pattern| pattern["count"].as_u64().unwrap()).collect()
}

#[test]
fn patterns_are_counted_placed_and_assigned() {
    let bench = Bench::offline();
    bench.write("app.log", LOG);
    let result = bench.json(["patterns", "app.log"]);
    assert_eq!((&result["lines"], counts(&result)), (&json!(5), vec![2, 1, 1, 1]));
    let expected = json!({"template": "<*> INFO GET <*> 500", "count": 1, "entries": 1, "first": 5,
        "file": "app.log", "example": "10:00:04 INFO GET /b 500"});
    assert_eq!(result["patterns"][3], expected);
    assert_eq!(bench.run_with_input(["patterns", "-", "--assign"], LOG).ok().stdout, "0\n1\n0\n2\n3\n");
    let top =
        bench.run(["patterns", "app.log", "--top", "1"]).ok().prints("2  app.log:1  <*> 错误 数据库连接超时");
    assert!(!top.prints("5 lines, 4 patterns").stdout.contains("GET"));
}

#[test]
fn a_log_gives_the_same_result_however_it_was_saved() {
    let bench = Bench::offline();
    bench.write("app.log", LOG);
    let clean = bench.json(["patterns", "app.log"]);
    let utf16: Vec<_> = format!("\u{feff}{LOG}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let (first, second) = LOG.as_bytes().split_at(LOG.find("10:00:03").unwrap());
    let variants = [
        ("crlf", LOG.replace('\n', "\r\n").into_bytes()),
        ("cr", LOG.replace('\n', "\r").into_bytes()),
        ("no last newline", LOG.trim_end().into()),
        ("bom", format!("\u{feff}{LOG}").into_bytes()),
        ("gbk", encoding_rs::GBK.encode(LOG).0.into_owned()),
        ("colours", LOG.replace("INFO", "\x1b]0;title\x07\x1b[1;32mINFO\x1b[0m").into_bytes()),
        ("two gzip members", [gzip(first), gzip(second)].concat()),
        ("packed utf-16", gzip(&utf16)),
        ("truncated under its writer", [&[0; 100_000][..], &encoding_rs::GBK.encode(LOG).0].concat()),
        ("padded by a crash", [first, &[0; 4096], second, &[0; 4096]].concat()),
        ("a hole larger than a line", [first, &vec![0; 9 << 20], second].concat()),
        ("utf-16", utf16),
    ];
    for (name, bytes) in variants {
        bench.write("app.log", bytes);
        assert_eq!(bench.json(["patterns", "app.log"]), clean, "{name}");
    }
}

#[test]
fn stray_bytes_and_a_huge_line_cost_no_other_line() {
    let bench = Bench::offline();
    let ordinary = b"tick 1\n".repeat(50);
    bench.write(
        "app.log",
        [&ordinary[..], b"bad \xff\0 byte\n", &vec![b'x'; 9 << 20], b"\n", &ordinary].concat(),
    );
    let result = bench.json(["patterns", "app.log"]);
    assert_eq!((counts(&result), &result["linesCut"]), (vec![100, 1, 1], &json!(1)));
}

#[test]
fn folders_and_globs_are_read_in_order_and_binaries_skipped_by_name() {
    let bench = Bench::offline();
    for name in
        ["logs/b.log", "logs/a.log", "logs/old/c.log", "logs/d.txt", "logs/.git/e.log", "logs/[x].txt"]
    {
        bench.write(name, "tick\n");
    }
    bench.write("logs/.gitignore", "*.log\n");
    bench.write("logs/core.log", b"\x7fELF\x02\x01\x01\0\0\0\0\0");
    let files = |args: &[&str]| bench.json(["patterns"].iter().chain(args))["files"].clone();
    assert_eq!(files(&["logs", "--include", "*.log"]), json!(["logs/a.log", "logs/b.log", "logs/old/c.log"]));
    assert_eq!(files(&["logs/b.log", "./logs/*.log"]), json!(["logs/b.log", "logs/a.log"]));
    assert_eq!(files(&["**/old/*", "logs/[x].txt"]), json!(["logs/old/c.log", "logs/[x].txt"]));
    bench.run(["patterns", "logs"]).ok().says("skipped logs/core.log: binary").says("logs/.git: hidden");
    assert_eq!(files(&["logs/.*ignore"]), json!(["logs/.gitignore"]));
    bench.write("zeros", [0; 100_000]);
    bench.run(["patterns", "logs/core.log", "zeros"]).fails().says("no text file");
    bench.run(["patterns", "logs", "--include", "*.csv"]).fails().says("no file matches logs");
    bench.run(["patterns", "logs", "--include", "[a"]).fails().says("a glob looks like");
    bench.run(["patterns", "gone.log"]).fails().says("gone.log does not exist");
}

#[test]
fn a_gzip_bomb_or_a_cut_one_is_an_error_and_not_a_short_count() {
    let bench = Bench::offline();
    bench.write("bomb.gz", gzip(&vec![b'a'; 1 << 20]).repeat(10_000));
    bench.run(["patterns", "bomb.gz"]).fails().says("bomb.gz").says("600 times its size");
    let packed = gzip(LOG.as_bytes());
    bench.write("cut.gz", &packed[..packed.len() - 12]);
    bench.run(["patterns", "cut.gz"]).fails().says("cut short");
}

#[test]
fn an_empty_log_has_no_patterns() {
    let bench = Bench::offline();
    bench.write("app.log", "");
    let result = bench.json(["patterns", "app.log"]);
    assert_eq!((&result["lines"], counts(&result)), (&json!(0), vec![]));
}
