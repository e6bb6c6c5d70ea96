//! The user's own scenario files.

use serde_json::json;

use super::{SCENARIOS, tools};
use crate::sim::{Answer, Sim};
use crate::support::Bench;

const CHINESE: &str = r#"[[scenario]]
id = "写入通知"
prompt = """
请新建一个通知文件，
内容是下面的两行文字。"""
after = { '资料\通知.txt' = """
各位同事：
仓库盘点改到星期五。""" }
cwd = 'D:\项目'
"#;

#[test]
fn a_file_gives_the_same_result_however_windows_saved_it() {
    let crlf = CHINESE.replace('\n', "\r\n");
    let utf16 = format!("\u{FEFF}{crlf}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let content = "各位同事：\n仓库盘点改到星期五。\n";
    let sim = Sim::llama()
        .always(Answer::call("write", json!({"file_path": "资料/通知.txt", "content": content})))
        .start();
    for bytes in [
        CHINESE.into(),
        format!("\u{FEFF}{crlf}").into_bytes(),
        utf16,
        encoding_rs::GBK.encode(&crlf).0.into(),
    ] {
        let bench = Bench::new(&sim);
        bench.write("mine/Notices.TOML", bytes);
        let case = &bench.json(tools("--scenarios mine"))["cases"][0];
        assert_eq!((&case["id"], &case["pass"]), (&json!("写入通知"), &json!(true)));
        assert_eq!(sim.chats().last().unwrap().last(), "请新建一个通知文件，\n内容是下面的两行文字。");
    }
}

#[test]
fn a_mistake_in_a_file_is_named_before_any_request() {
    let sim = Sim::llama().start();
    for (rest, message) in [
        ("anwser = ['a']", "anwser"),
        ("", "checks nothing"),
        ("answer = [{ matches = '(' }]", "unclosed group"),
        ("cwd = \"C:\\Users\"", "single quotes"),
        ("calls = [{ tool = 'raed' }]", "`raed` is not on offer"),
        ("calls = [{ tool = 'read', args = { path = 'a' } }]", "no parameter `path`"),
        ("no_calls = true\ntools = 'most'", "line 5"),
        ("answer = ['yes']\nsolution = ['no']", "its own `solution` fails"),
        ("no_calls = true\n[[scenario]]\nid = 'a'", "used twice"),
        ("no_calls = true\n[[tool]]\nname = 't'\ndescription = ''\nrequired = ['x']", "no parameter `x`"),
        (&"[[tool]]\nname = 't'\ndescription = ''\n".repeat(2), "declared twice"),
        (&"[[scenario]]\n".repeat(2000), "more than 2000"),
        (&format!("answer = {}", "[".repeat(100_000)), "line 4"),
    ] {
        let bench = Bench::new(&sim);
        bench.write("mine/bad.toml", format!("[[scenario]]\nid = 'a'\nprompt = 'b'\n{rest}"));
        let output = bench.run(tools("--scenarios mine")).fails().says("bad.toml").says(message);
        assert!(output.stderr.len() < 2000, "{message}");
    }
    let bench = Bench::new(&sim);
    bench.run(tools("--scenarios .")).fails().says("--export");
    bench.run(tools("--scenarios nowhere")).fails().says("does not exist");
    bench.run(tools("--only chians")).exits(2).says("--list");
    assert!(sim.requests().is_empty());
}

#[test]
fn exported_scenarios_load_and_are_never_overwritten() {
    let bench = Bench::offline();
    bench.run(["tools", "--export", "mine"]).ok();
    let listed = bench.json(["tools", "--scenarios", "mine", "--list"]);
    assert_eq!(listed["scenarios"].as_array().unwrap().len(), SCENARIOS.len());
    bench.write("mine/chains.toml", "edited");
    bench.run(["tools", "--export", "mine"]).fails().says("exists already");
    assert_eq!(bench.read("mine/chains.toml"), "edited");
}

#[test]
fn the_examples_in_the_readme_pass_by_their_own_solutions() {
    let bench = Bench::offline();
    for (number, block) in include_str!("../../../scenarios/README.md").split("```toml").skip(1).enumerate() {
        bench.write(format!("mine/{number}.toml"), block.split("```").next().unwrap());
    }
    bench
        .run(["tools", "--scenarios", "mine", "--list"])
        .ok()
        .prints("raise-the-limit")
        .prints("where-is-it");
}
