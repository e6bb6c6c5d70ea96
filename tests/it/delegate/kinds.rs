use super::*;

const NOTES: &str = "Release notes\n\nVersion 5.2 goes live from the host dock-03.\nThe retry limit drops from 8 to 3.\n\
    Mira moves the seat maps by 2 March.\nTomas updates the price list by 9 March.\n";

fn scripted(answers: impl IntoIterator<Item = Value>) -> (Sim, Bench) {
    let sim = Sim::llama().script(answers.into_iter().map(Answer::json)).start();
    let bench = Bench::new(&sim);
    bench.write("notes.md", NOTES);
    (sim, bench)
}

fn job<'a>(kind: &'a str, task: &'a str, options: &[&'a str]) -> Vec<&'a str> {
    [&["delegate", task, "--kind", kind, "--path", "notes.md"], options].concat()
}

fn claim(quote: &str, answer: &str) -> Value {
    json!({"quote": quote, "found": !quote.is_empty(), "answer": answer})
}

#[test]
fn every_question_gets_a_checked_quote_or_a_plain_no() {
    let (_sim, bench) = scripted([
        claim("It runs on dock-07.", "dock-07"),
        claim("goes live from the host DOCK-03", "dock-03"),
        claim("", ""),
        claim("The retry limit drops from 8 to 3.", "54"),
    ]);
    let result = bench.json(job("问答", "Which host? 票价是多少？What is the new retry limit?", &[]));
    let quote =
        json!({"file": "notes.md", "line": 3, "text": "Version 5.2 goes live from the host dock-03."});
    let expected = json!([
        {"question": "Which host?", "status": "answered", "answer": "dock-03", "quote": quote},
        {"question": "票价是多少？", "status": "notInMaterial"},
        {"question": "What is the new retry limit?", "status": "unverified"},
    ]);
    assert_eq!((&result["answers"], &result["ledger"]["rejected"]), (&expected, &json!(1)));
}

#[test]
fn a_name_that_the_material_lacks_is_no_answer_despite_a_true_quote() {
    let quote = "Mira moves the seat maps by 2 March.";
    let (_sim, bench) = scripted(["Zed", "Mira", "Zed"].map(|name| claim(quote, name)));
    let result = bench.json(job("qa", "Who moves the maps? Who else does?", &[]));
    assert_eq!(
        (&result["answers"][0]["answer"], &result["answers"][1]["status"]),
        (&json!("Mira"), &json!("unverified"))
    );
}

#[test]
fn questions_on_too_much_material_are_refused_or_answered_from_passages() {
    let (sim, bench) = scripted([claim("The retry limit drops from 8 to 3.", "3")]);
    let filler = "Nothing of note happened on this quiet day.\n".repeat(2_000);
    bench.write("notes.md", format!("{filler}{NOTES}{filler}"));
    bench.run(job("qa", "What is the retry limit?", &[])).fails().says("window of 4096").says("--passages");
    assert!(sim.chats().is_empty());

    let result = bench.json(job("qa", "What is the retry limit?", &["--passages"]));
    assert_eq!(result["answers"][0]["quote"]["line"], 2_004);
    assert!(notes(&result).contains(&format!("only the {} of 4005 lines", result["linesCovered"])));
}

#[test]
fn extracted_values_are_placed_and_an_invented_one_is_retried_and_left_out() {
    let mira = json!({"owner": "Mira", "due": "2 March"});
    let records =
        json!({"records": [{"owner": "Tomas", "due": "19 March"}, mira, mira, {"owner": "Zed", "due": ""}]});
    let (sim, bench) = scripted([json!({"fields": ["owner", "due"]}), records]);
    let result = bench.json(job("json", "List each owner and due date", &[]));
    let expected = json!([
        {"owner": "Mira", "due": "2 March", "_src": "notes.md:5"},
        {"owner": "Tomas", "due": null, "_src": "notes.md:6", "_unverified": ["due"]},
    ]);
    assert_eq!((&result["records"], &result["ledger"]["rejected"]), (&expected, &json!(2)));
    assert_eq!(sim.chats().len(), 3);
}

#[test]
fn an_answer_that_is_cut_off_is_asked_for_in_halves_that_keep_the_header() {
    let sim = Sim::llama()
        .respond(|chat| {
            let names: Vec<_> = chat
                .last()
                .lines()
                .filter_map(|line| line.strip_suffix(",ok"))
                .map(|name| json!({"name": name}))
                .collect();
            if names.len() > 4 { Answer::endless() } else { Answer::json(json!({"records": names})) }
        })
        .start();
    let bench = Bench::new(&sim);
    bench.write(
        "jobs.csv",
        format!("name,state\n{}", (1..=8).map(|n| format!("job{n},ok\n")).collect::<String>()),
    );
    let result = bench.json([
        "delegate",
        "list the jobs",
        "--kind",
        "extract",
        "--fields",
        "name",
        "--path",
        "jobs.csv",
    ]);
    assert_eq!(result["records"].as_array().unwrap().len(), 8);
    assert_eq!(result["records"][7], json!({"name": "job8", "_src": "jobs.csv:9"}));
    assert!(sim.chats().iter().all(|chat| chat.last().contains("name,state")));
}

#[test]
fn a_summary_keeps_only_points_that_the_source_bears_out() {
    let points =
        ["The retry limit drops to 54", "Version 5.2 goes live from dock-03", "Penguins enjoy swimming"];
    let mut points: Vec<_> = points.iter().map(|point| json!({"point": point, "line": 1})).collect();
    points.push(json!({"point": "重试上限降到3", "line": 3}));
    let (_sim, bench) = scripted([json!({"points": points})]);
    bench
        .run(job("summarize", "Summarise", &[]))
        .ok()
        .prints("- Version 5.2 goes live from dock-03 (notes.md:3)\n- 重试上限降到3 (notes.md:4)\nnames and numbers: 5.2, dock-03, 3\n")
        .prints("2 left out as not in the source");
}

#[test]
fn a_long_summary_is_narrowed_by_the_model_and_says_where_it_stopped() {
    let sim = Sim::llama()
        .respond(|chat| match asks_for(chat, "keep") {
            true => Answer::json(json!({"keep": [3, 2]})),
            false => Answer::json(
                json!({"points": [{"point": chat.last().lines().next().unwrap()[3..], "line": 1}]}),
            ),
        })
        .start();
    let bench = Bench::new(&sim);
    bench.write("notes.md", (10..50).map(|n| format!("Shipment {n} was late\n")).collect::<String>());
    let result = bench.json(job(
        "summary",
        "Summarise",
        &["--chunk-lines", "10", "--max-rows", "2", "--max-chars", "630"],
    ));
    let lines: Vec<_> =
        result["points"].as_array().unwrap().iter().map(|point| &point["source"]["line"]).collect();
    assert_eq!(lines, [11, 21]);
    assert!(notes(&result).contains("left 10 of 40 lines unread, all that follows notes.md:30"));
}

#[test]
fn a_code_search_cites_only_lines_that_it_found_in_its_folder() {
    let step = |action, argument| json!({"action": action, "argument": argument});
    let findings = json!({"findings": [{"place": "app/pay.py:2", "note": "pays"}, {"place": "app/pay.py:77", "note": ""}]});
    let (sim, bench) =
        scripted([step("read", "../notes.md"), step("grep", r"db\.pay\("), step("answer", ""), findings]);
    bench.write("app/pay.py", "def refund(b):\n    db.pay(b)\n");
    bench.write("app/.gitignore", "build/\n");
    bench.write("app/build/pay.py", "db.pay(generated)\n");
    let result = bench.json(["delegate", "Where does money leave?", "--kind", "code", "--path", "app"]);
    assert_eq!(
        result["findings"],
        json!([{"file": "app/pay.py", "line": 2, "text": "    db.pay(b)", "note": "pays"}])
    );
    assert_eq!(result["ledger"]["rejected"], 1);
    assert!(
        sim.chats().iter().all(|chat| !chat.text().contains("dock-03") && !chat.text().contains("generated"))
    );
}

#[test]
fn a_code_search_that_never_answers_is_ended() {
    let sim = Sim::llama()
        .respond(|chat| Answer::json(json!({"action": "grep", "argument": format!("x{}", chat.number)})))
        .start();
    bench_with_log(&sim).run(["delegate", "Where is it?", "--kind", "code"]).ok().prints("nothing found");
    assert_eq!(sim.chats().len(), 8);
}

#[test]
fn a_raw_prompt_replaces_the_template_and_is_marked_as_unchecked() {
    let sim = Sim::llama().always(Answer::text("<think>hm</think>A haiku.")).start();
    let output =
        Bench::new(&sim).run_with_input(["delegate", "on logs", "--prompt", "Write a haiku"], LOG).ok();
    assert!(output.stdout.starts_with("A haiku.\n") && output.stdout.contains("nothing in it was checked"));
    assert_eq!(sim.chats()[0].text(), format!("Write a haiku\non logs\n\n{}", LOG.trim_end()));
}

#[test]
fn an_image_becomes_text_if_the_model_has_vision() {
    let read = |chat: &Chat| {
        if chat.messages[0].images == 1 { Answer::text("request timed out") } else { label_by_keyword(chat) }
    };
    let (seeing, blind) = (Sim::ollama().vision().respond(read).start(), Sim::ollama().start());
    let bench = Bench::new(&seeing);
    bench.write("shot.PNG", b"\x89PNG\r\n\x1a\n");
    bench.run(classify("shot.PNG", &[])).ok().prints("[shot.PNG]\nrequest timed out");
    assert_eq!(rows(&bench.json(classify("shot.PNG", &["--kind", "classify"]))), [("timeout", 1)]);
    bench.run(classify("shot.PNG", &["--endpoint", &blind.url()])).fails().says("has no vision");
}

#[test]
fn a_prompt_that_got_an_empty_reply_is_asked_again_on_the_next_run() {
    let sim = Sim::llama().script(["", "A haiku."].map(Answer::text)).start();
    let (bench, job) = (bench_with_log(&sim), classify("app.log", &["--prompt", "Write a haiku"]));
    bench.run(&job).fails().says("empty");
    bench.run(&job).ok().prints("A haiku.");
}

#[test]
fn a_model_that_fails_throughout_has_not_found_nothing() {
    let (_sim, bench) = scripted([json!("no idea")]);
    bench.run(job("extract", "List the hosts", &["--fields", "host"])).ok().prints("no result");
}
