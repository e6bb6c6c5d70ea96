//! Translating and rewriting: what the model is sent, the checks, the cache and the glossary.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::properties::{config, documents};
use super::{README, SHOUTED, echo, shout, shouting, translate};
use crate::sim::{Answer, Flavour, Sim};
use crate::support::Bench;

#[test]
fn every_backend_sees_only_prose_and_a_second_run_asks_nothing() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).respond(|chat| shout(chat.last())).start();
        let bench = Bench::new(&sim);
        bench.write("README.md", README);
        let first = bench.json(translate(&["README.md"]));
        assert_eq!(first["files"][0]["output"], "README.local.md");
        assert_eq!(bench.read("README.local.md"), SHOUTED);
        let sent: Vec<_> = sim.chats().iter().map(|chat| chat.last().to_owned()).collect();
        assert!(sent.ends_with(
            &["Tool", "Run {1} as <a1>the guide</a1> says.", "Name", "Use", "Say more"].map(String::from)
        ));
        assert_eq!(first["usage"]["requests"], 5);

        bench
            .run(translate(&["README.md"]))
            .ok()
            .prints("5 segments, 5 changed; 5 cached")
            .prints("no model call");
        assert_eq!(sim.chats().len(), sent.len(), "{flavour:?}");
    }
}

#[test]
fn unchanged_segments_give_the_same_bytes_however_the_file_was_saved() {
    let sim = echo();
    let bench = Bench::new(&sim);
    let mut runner = TestRunner::new(config(1));
    let mut files = Vec::new();
    for number in 0..15 {
        let (format, text) = documents().new_tree(&mut runner).unwrap().current();
        let extension = ["md", "html", "txt"][format as usize];
        let text = text + "\n这是用中文写的最后一句话。";
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
        let ways: [(&str, Vec<u8>); 5] = [
            ("plain", text.clone().into()),
            ("bom", format!("\u{feff}{text}").into()),
            ("le", utf16(u16::to_le_bytes)),
            ("be", utf16(u16::to_be_bytes)),
            ("gbk", encoding_rs::GBK.encode(&text).0.into()),
        ];
        files.extend(ways.map(|(way, bytes)| (format!("{number}-{way}.{extension}"), bytes)));
    }
    files.iter().for_each(|(name, bytes)| drop(bench.write(format!("in/{name}"), bytes)));
    bench.run(translate(&["in", "--out", "out"])).ok().prints("75 written, 0 failed");
    for (name, bytes) in files {
        assert_eq!(std::fs::read(bench.dir().join("out").join(&name)).unwrap(), bytes, "{name}");
    }
    assert!(sim.chats().iter().all(|chat| !chat.last().contains(['\0', '\u{feff}', '\r'])));
}

#[test]
fn equal_segments_are_sent_once_and_an_edit_costs_one_paragraph() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", "See `x` here\n\nOne\n\nSee `y` here\n");
    bench.write("b.html", "<p>One</p>");
    let requests = |more: &[&str]| {
        bench.json(translate(&[&["a.md", "b.html"], more].concat()))["usage"]["requests"].clone()
    };
    assert_eq!(requests(&[]), 2);
    bench.write("a.md", "See `x` here\n\nTwo\n\nSee `y` here\n");
    assert_eq!(requests(&[]), 1);
    assert_eq!(bench.read("a.local.md"), "SEE `x` HERE\n\nTWO\n\nSEE `y` HERE\n");
    assert_eq!(requests(&["--fresh"]), 3);
    assert_eq!(requests(&["--instruction", "Be formal."]), 3);
    sim.reconfigure(|sim| sim.digest("0ther"));
    assert_eq!(requests(&[]), 3);
}

#[test]
fn a_segment_that_fails_twice_stays_and_is_listed() {
    let sim = Sim::ollama()
        .respond(|chat| match chat.last() {
            "Tool" if !chat.system().contains('\n') => Answer::text("Sure! OUTIL"),
            "Say more" => Answer::text("SAY").finish("length"),
            segment if segment.starts_with("Run") => Answer::text("Lancez make."),
            segment => shout(segment),
        })
        .start();
    let bench = Bench::new(&sim);
    bench.write("README.md", README);
    let receipt = bench.json(translate(&["README.md"]));
    let failed = json!([{"line": 3, "reason": "placeholders"}, {"line": 7, "reason": "cutOff"}]);
    assert_eq!(receipt["files"][0]["segments"]["failed"], failed);
    assert_eq!(receipt["usage"]["requests"], 8);
    assert_eq!(
        bench.read("README.local.md"),
        README.replace("Tool", "TOOL").replace("Name | Use", "NAME | USE")
    );
    bench
        .run(translate(&["README.md"]))
        .ok()
        .prints("line 3, 7: markup lost, answer cut off")
        .prints("no model call");
}

#[test]
fn when_most_segments_fail_nothing_is_written_or_held_against_the_model() {
    for answer in [Answer::text(""), Answer::endless(), Answer::text("```\n</table> | [x](y)")] {
        let sim = Sim::ollama().always(answer).start();
        let bench = Bench::new(&sim);
        bench.write("README.md", README);
        bench.run(translate(&["README.md"])).fails().says("most of the 5 segments");
        assert!(!bench.dir().join("README.local.md").exists());
        assert_eq!(sim.chats().len(), 6, "it stops once the result is certain");
        sim.reconfigure(|sim| sim.respond(|chat| shout(chat.last())));
        bench.run(translate(&["README.md"])).ok();
        assert_eq!(bench.read("README.local.md"), SHOUTED);
    }
}

#[test]
fn a_job_resumes_where_the_backend_failed() {
    let sim = Sim::ollama()
        .respond(|chat| if chat.last() == "Use" { Answer::error(500, "gone") } else { shout(chat.last()) })
        .start();
    let bench = Bench::new(&sim);
    bench.config("[guard]\nretries = 0");
    bench.write("README.md", README);
    bench.run(translate(&["README.md"])).fails().says("stopped in README.md").says("gone");
    assert!(!bench.dir().join("README.local.md").exists());
    sim.reconfigure(|sim| sim.respond(|chat| shout(chat.last())));
    assert_eq!(bench.json(translate(&["README.md"]))["usage"]["requests"], 2);
}

#[test]
fn secrets_reach_neither_the_model_nor_the_cache() {
    let key = format!("ghp_{}", "a1_B2".repeat(8).replace('_', "x"));
    let pem = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----";
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", format!("Use {key} or password=hunter2x today.\n\nThe key is\n{pem}\n"));
    bench.run(translate(&["a.md"])).ok();
    assert_eq!(
        bench.read("a.local.md"),
        format!("USE {key} OR PASSWORD=hunter2x TODAY.\n\nTHE KEY IS {pem}\n")
    );
    let cache = std::fs::read_dir(bench.home().join("cache/segments")).unwrap();
    let cached = cache.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap());
    let seen: String = sim.chats().iter().map(|chat| chat.text()).chain(cached).collect();
    assert!(
        seen.contains("TODAY") && ["ghp_", "hunter2", "MIIE"].iter().all(|secret| !seen.contains(secret))
    );
}

#[test]
fn a_glossary_holds_even_against_a_model_that_ignores_it() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", "Clear the cache\n\nNo term here\n");
    bench.write("terms.csv", "\u{feff}Term;Translation\r\ncache;缓存\r\nother;其他\r\n");
    bench.run(translate(&["a.md", "--glossary", "terms.csv"])).ok();
    assert_eq!(bench.read("a.local.md"), "CLEAR THE 缓存\n\nNO TERM HERE\n");
    let chats = sim.chats();
    assert!(chats[0].system().ends_with("cache = 缓存") && !chats[2].system().contains("缓存"));
}

#[test]
fn rewriting_takes_an_instruction_and_standard_input() {
    let sim = shouting();
    let args = ["transform", "-", "--task", "rewrite", "--instruction", "Be loud."];
    assert_eq!(Bench::new(&sim).run_with_input(args, README).ok().stdout, SHOUTED);
    assert!(sim.chats()[0].system().ends_with("Be loud."));
}

#[test]
fn a_link_finds_a_heading_that_has_new_words() {
    let sim = Sim::ollama().respond(|chat| Answer::text(format!("新{}", chat.last()))).start();
    let bench = Bench::new(&sim);
    let links =
        "[1](#q--a) [2](#use-1) [3](#%E5%AE%89%E8%A3%85) [4](#own) [5](#tag) <a href=\"#run\">6</a>\n";
    let headings = [
        ("# Q & A", "# <a id=\"q--a\"></a>新Q & A"),
        ("## Use", "## 新Use"),
        ("## **Use** ##", "## <a id=\"use-1\"></a>**新Use** ##"),
        ("安装\n---", "<a id=\"安装\"></a>新安装\n---"),
        ("# Own {#own}", "# 新Own {#own}"),
        ("# Tag <a name=\"tag\"></a>", "# 新Tag <a name=\"tag\"></a>"),
        ("# `run`", "# `run`"),
        ("# From afar", "# <a id=\"from-afar\"></a>新From afar"),
    ];
    let (before, after): (Vec<_>, Vec<_>) = headings.into_iter().unzip();
    bench.write("in/a.md", format!("{links}\n{}\n", before.join("\n\n")));
    bench.write("in/b.md", "[1](a.md#from-afar) [2](https://elsewhere.example/#use)\n");
    bench.run(translate(&["in", "--out", "out"])).ok();
    assert_eq!(bench.read("out/a.md"), format!("{links}\n{}\n", after.join("\n\n")));
}

#[test]
fn a_heading_that_keeps_its_anchor_gets_no_tag() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", "[Go](#usage)\n\n# Usage\n");
    bench.run(translate(&["a.md"])).ok();
    assert_eq!(bench.read("a.local.md"), "[GO](#usage)\n\n# USAGE\n");
}
