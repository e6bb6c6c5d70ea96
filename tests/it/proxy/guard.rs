//! What may come back from the model.

use serde_json::{Value, json};

use super::{Served, task};
use crate::sim::{Answer, Flavour, Sim};
use crate::trim::conversation::{Conversation, tool};

fn write(path: &str) -> Answer {
    Answer::call("write", json!({"file_path": path, "content": "new"}))
}

fn names(calls: &[(String, Value)]) -> Vec<&str> {
    calls.iter().map(|(name, _)| name.as_str()).collect()
}

#[tokio::test]
async fn a_hidden_tool_is_refused_and_the_model_is_told_what_it_may_use() {
    let hidden = write("a").and_call("web_search", json!({"queries": "x"}));
    let sim = Sim::ollama().script([hidden.clone(), write("b"), hidden]).start();
    let proxy = Served::before(&sim);
    assert_eq!(
        proxy.ask(&task()).await.calls,
        [("write".into(), json!({"file_path": "b", "content": "new"}))]
    );
    assert!(
        sim.chats()[1]
            .last()
            .ends_with("You may use: ask_user_question, bash, edit, job_output, read, write.")
    );

    let insisted = proxy.ask(&task()).await;
    assert!(insisted.calls.is_empty() && insisted.finish == "stop" && insisted.text.contains("`web_search`"));

    proxy.bench.config("trim.refuse_hidden = false");
    assert_eq!(names(&proxy.ask(&task()).await.calls), ["write", "web_search"]);
}

#[tokio::test]
async fn cut_off_arguments_never_arrive_as_a_call() {
    for (reason, finish) in [("tool_calls", "stop"), ("stop", "stop"), ("length", "length")] {
        let half = Answer::call("write", r#"{"file_path": "a", "content": "half of"#).finish(reason);
        let sim = Sim::llama().respond(move |_| half.clone()).start();
        let heard = Served::before(&sim).ask(&task()).await;
        assert!(!heard.raw.contains("half of") && heard.text.contains("Nothing was run"), "{heard:?}");
        assert_eq!(heard.finish, finish);
    }
}

#[tokio::test]
async fn no_arguments_at_all_are_whole_only_for_a_tool_that_needs_none() {
    let sim = Sim::llama().script([Answer::call("job_list", " "), Answer::call("write", " ")]).start();
    let proxy = Served::before(&sim);
    let request = task().with_tool(tool("job_list", &[], &[]));
    assert_eq!(proxy.ask(&request).await.calls, [("job_list".into(), json!({}))]);
    assert!(proxy.ask(&request).await.text.contains("incomplete arguments"));
}

#[tokio::test]
async fn only_a_reply_that_is_one_valid_call_becomes_a_call() {
    let call = r#"{"name": "read", "arguments": {"file_path": "a"}}"#;
    let sim = Sim::of(Flavour::LmStudio).start();
    let proxy = Served::before(&sim);
    for (text, is_call) in [
        (call.to_owned(), true),
        (format!("<tool_call>\n{call}\n</tool_call>"), true),
        (format!("Send {call} to read it."), false),
        (format!("```json\n{call}\n```\nLike that."), false),
        (call.replace("file_path", "file"), false),
        (call.replace("read", "peruse"), false),
    ] {
        let answer = Answer::text(&text);
        sim.reconfigure(|sim| sim.respond(move |_| answer.clone()));
        let heard = proxy.ask(&task()).await;
        let expected = if is_call { ("", vec!["read"], "tool_calls") } else { (&*text, vec![], "stop") };
        assert_eq!((&*heard.text, names(&heard.calls), &*heard.finish), expected);
    }
}

#[tokio::test]
async fn a_call_that_keeps_failing_is_pointed_out_and_then_ends_the_turn() {
    let test = |caption: &str| json!({"command": "make test", "description": caption});
    let again = Answer::call("bash", test("Once more"));
    let sim = Sim::llama().respond(move |_| again.clone()).start();
    let proxy = Served::before(&sim);
    let fails = |request: Conversation| request.step("bash", test("Test"), "No rule\n[exit code: 2]");

    let after_a_fix = fails(fails(task())).step("edit", json!({}), "Updated.");
    let passes = |request: Conversation| request.step("bash", test("Test"), "Errors: 0");
    for request in [fails(task()), fails(after_a_fix), passes(passes(task()))] {
        assert_eq!(names(&proxy.ask(&request).await.calls), ["bash"]);
    }
    let heard = proxy.ask(&fails(fails(task()))).await;
    assert!(sim.chats()[4].last().contains("already failed 2 times"));
    assert!(heard.calls.is_empty() && heard.finish == "stop" && heard.text.contains("No rule"), "{heard:?}");
}

#[tokio::test]
async fn a_file_seen_in_part_cannot_be_overwritten_even_after_a_compaction() {
    let sim = Sim::llama().window(8192).respond(|_| write("/work/app/./big.txt")).start();
    let proxy = Served::before(&sim);
    let compacted = Conversation::new("This is an automatically generated checkpoint of the work.");
    let pruned = "<path>x</path>\n1: a\n2: b\n\n[... tool result middle pruned ...]\n\nc\n9: d\n\n(End of file - total 9 lines)";
    for (request, is_refused) in [
        (task().reads("big.txt", 800), true),
        (compacted.clone(), true),
        (task().reads("other.txt", 800), false),
        (task().reads("big.txt", 20), false),
        (task().step("read", json!({"file_path": "big.txt"}), pruned), true),
        (compacted.clone().reads("big.txt", 9), false),
        (compacted, false),
    ] {
        assert_eq!(proxy.ask(&request).await.calls.is_empty(), is_refused);
        assert_eq!(sim.chats().pop().unwrap().last().ends_with("Change it with edit."), is_refused);
    }
}

#[tokio::test]
async fn a_line_that_was_cut_does_not_count_as_seen() {
    let sim = Sim::llama().window(4096).always(write("a.txt")).start();
    let result = format!("<path>a.txt</path>\n1: {}\n\n(End of file - total 1 lines)", "读".repeat(4000));
    let heard = Served::before(&sim).ask(&task().step("read", json!({"file_path": "a.txt"}), &result)).await;
    assert!(heard.calls.is_empty() && heard.text.contains("seen only in part"), "{heard:?}");
}

#[tokio::test]
async fn the_checkpoint_carries_a_partly_seen_file_across_a_restart() {
    let sim = Sim::llama()
        .window(8192)
        .respond(|chat| match chat.last().ends_with("Sum up.") {
            true => Answer::text(chat.messages[1].content.clone()),
            false => write("/work/app/big.txt"),
        })
        .start();
    let after = async |history: Conversation| {
        let summary = Served::before(&sim).ask(&history.compaction()).await.text;
        Conversation::new(&format!("This is an automatically generated checkpoint.\n<s>{summary}</s>"))
    };
    let once = after(task().reads("big.txt", 800)).await;
    let twice = after(once.clone().reads("small.txt", 3)).await;
    let rest: String = (20..=800).map(|number| format!("{number}:\n")).collect();
    let completed = after(twice.clone().step("read", json!({"file_path": "big.txt"}), &rest)).await;
    for (request, is_refused) in [(once, true), (twice, true), (completed, false)] {
        assert_eq!(Served::before(&sim).ask(&request).await.calls.is_empty(), is_refused);
    }
}

#[tokio::test]
async fn a_required_caption_is_filled_in_and_nothing_else() {
    let sim = Sim::llama().start();
    let proxy = Served::before(&sim);
    let optional = task().with("tools", json!([tool("bash", &["command"], &["description"])]));
    for (request, written, caption) in [
        (task(), json!({"command": "ls 目录"}), json!("ls 目录")),
        (task(), json!({"command": "cd a\nrm b", "description": " "}), json!("cd a…")),
        (task(), json!({"command": "ls", "description": "List"}), json!("List")),
        (task(), json!({"workdir": "a"}), json!(null)),
        (optional, json!({"command": "ls"}), json!(null)),
    ] {
        let answer = Answer::call("bash", written.clone());
        sim.reconfigure(|sim| sim.always(answer));
        let (_, sent) = proxy.ask(&request).await.calls.remove(0);
        assert_eq!((&sent["command"], &sent["description"]), (&written["command"], &caption));
    }

    let fails = |request: Conversation| {
        request.step("bash", json!({"command": "ls", "description": "ls"}), "[exit code: 2]")
    };
    assert!(proxy.ask(&fails(fails(task()))).await.text.contains("kept repeating"));
}
