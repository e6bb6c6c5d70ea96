use std::fmt::Write as _;
use std::io::Write as _;

use super::*;
use crate::sim::{Fault, Flavour};

#[test]
fn every_backend_gives_rows_with_exact_counts_and_real_examples() {
    for flavour in Flavour::ALL {
        let sim = Sim::of(flavour).respond(label_by_keyword).start();
        let result = bench_with_log(&sim).json(classify("app.log", &["--labels", LABELS]));
        assert_eq!(rows(&result), [("timeout", 3), ("disk full", 1), ("other", 1)], "{flavour:?}");
        let example = json!({"file": "app.log", "line": 2, "text": LOG.lines().nth(1)});
        assert_eq!(result["rows"][1]["example"], example);
        assert_eq!((&result["linesMatched"], &result["linesCovered"]), (&json!(5), &json!(5)));
    }
}

#[test]
fn a_hundred_thousand_lines_sum_exactly_for_few_tokens() {
    let events: Vec<_> = distinct_lines(150).lines().map(String::from).collect();
    let (mut log, mut truth) = (String::new(), [0; 3]);
    for number in 0..100_000_usize {
        // The first events are common, and the last have a line or two.
        let event =
            if number < events.len() { number } else { number.trailing_zeros() as usize * 5 + number % 5 };
        truth[event % 3] += 1;
        let (minute, second, host) = (number / 60 % 60, number % 60, number % 251);
        writeln!(
            log,
            "2027-01-02T09:{minute:02}:{second:02}Z ERROR {} peer=10.0.3.{host} id={number}",
            events[event]
        )
        .unwrap();
    }
    let sim = labelling_sim();
    let bench = Bench::new(&sim);
    bench.write("big.log", log);
    let result = bench.json(classify("big.log", &[]));

    let mut expected: Vec<_> = CAUSES.iter().map(|&(_, cause)| cause).zip(truth).collect();
    expected.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    assert_eq!(rows(&result), expected);
    assert_eq!(result["linesCovered"], 100_000);
    let tokens = ["promptTokens", "outputTokens"].map(|key| result["usage"][key].as_u64().unwrap());
    assert!(tokens[0] > 0 && tokens[0] + tokens[1] <= 25_000, "{tokens:?}");
}

#[test]
fn causes_are_named_line_by_line_and_names_that_agree_share_a_row() {
    let first = json!({"1": "upstream timeout", "2": "disk full", "3": "flat tyre", "4": "TimeoutError"});
    let sim = Sim::llama().script([first, json!({"1": "expired"})].map(Answer::json)).start();
    let result = bench_with_log(&sim).json(classify("app.log", &[]));
    assert_eq!(rows(&result), [("TimeoutError", 3), ("disk full", 1), ("expired", 1)]);
    assert!(sim.chats()[1].text().contains("Earlier lines got these names: TimeoutError."));
}

#[test]
fn a_model_that_names_all_lines_alike_gets_a_list_and_another_look_at_what_fits_none() {
    let sim = Sim::llama()
        .respond(|chat| match chat.number {
            0 => Answer::json(crate::sim::fill(chat.schema.as_ref().unwrap())),
            1 => Answer::json(json!({"labels": ["timeout", "Timeout", "other"]})),
            _ => label_by_keyword(chat),
        })
        .start();
    let result = bench_with_log(&sim).json(classify("app.log", &[]));
    assert_eq!(rows(&result), [("timeout", 3), ("disk full", 1), ("certificate expired", 1)]);
    assert!(sim.chats()[3..].iter().all(|chat| !chat.last().contains("timed out")));
}

#[test]
fn rare_causes_past_the_row_limit_are_named_in_the_last_row() {
    let sim = labelling_sim();
    let result = bench_with_log(&sim).json(classify("app.log", &["--max-rows", "2"]));
    assert_eq!(rows(&result), [("timeout", 3), ("rare causes: disk full (1), certificate expired (1)", 2)]);
}

#[test]
fn a_line_that_fails_twice_is_unclassified() {
    let sim = Sim::llama()
        .script([r#"{"1":"timeout","2":"made up"}"#, r#"{"label":"disk full"}"#, "no idea"].map(Answer::text))
        .start();
    let bench = Bench::new(&sim);
    bench.write("app.log", "upstream timed out\nupstream timed out\nno space left\n");
    assert_eq!(
        rows(&bench.json(classify("app.log", &["--labels", LABELS]))),
        [("timeout", 2), ("disk full", 1)]
    );
    for options in [&["--labels", LABELS][..], &[]] {
        let result = bench.json(classify("app.log", options));
        assert_eq!(rows(&result), [("unclassified", 3)]);
        assert!(notes(&result).contains("failed twice on 3 lines"));
    }
}

#[test]
fn a_limit_says_how_much_it_left_unread() {
    let sim = labelling_sim();
    let result = bench_with_log(&sim).json(classify("app.log", &["--labels", LABELS, "--max-chars", "10"]));
    assert_eq!((rows(&result), &result["linesCovered"]), (vec![("timeout", 2)], &json!(2)));
    assert!(notes(&result).contains("left 3 of 5 lines unread"));
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let text = format!("{LOG}2027-01-02 09:00:06 错误 导出报表失败，服务器内存不足，请稍后重试\n");
    let utf16: Vec<_> =
        format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let coloured = text.replace("ERROR", "\x1b[31mERROR\x1b[0m").replace('\n', "\n\n").into_bytes();
    let sim = labelling_sim();
    let bench = Bench::new(&sim);
    let expected = [("timeout", 3), ("disk full", 1), ("certificate expired", 1), ("内存不足", 1)];
    for bytes in [utf16, encoding_rs::GBK.encode(&text).0.into(), gzip.finish().unwrap(), coloured] {
        let result =
            bench.run_with_input(["delegate", "按原因分类", "--kind", "分类", "--json"], bytes).ok().json();
        assert_eq!(rows(&result), expected);
    }
}

#[test]
fn the_text_names_patterns_skipped_files_and_the_cost() {
    let sim = labelling_sim();
    let bench = bench_with_log(&sim);
    bench.write("core.log", [0u8; 600]);
    bench.write("notes.txt", "timed out");
    bench
        .run(classify(".", &["--include", "*.log", "--pattern", "ERROR", "--labels", LABELS]))
        .ok()
        .prints("3 timeout\n  2× app.log:1: ERROR upstream timed out after 30 s\n")
        .prints("4 of 4 matched lines covered, 5 read in 1 file")
        .prints("skipped core.log: binary")
        .prints("not calibrated");
    assert_eq!(bench.json(["stats"])["calls"], 1);
}

#[test]
fn bad_or_empty_input_is_explained_without_a_model_call() {
    let sim = labelling_sim();
    let bench = bench_with_log(&sim);
    bench
        .run(classify("app.log", &["--pattern", "FATAL"]))
        .ok()
        .prints("`FATAL` matches none of the 5 lines");
    bench.run(classify("app.log", &["--pattern", "[WARN"])).fails().says("not a regular expression");
    bench.run(classify("missing.log", &[])).fails().says("missing.log does not exist");
    bench.run(classify("app.log", &["--kind", "poem"])).exits(2).says("classify");
    bench.run(["delegate", " ", "--path", "app.log"]).fails().says("the task is empty");
    assert!(sim.chats().is_empty());
}

#[test]
fn a_job_that_ran_out_of_time_returns_its_part_and_resumes() {
    std::thread::scope(|scope| {
        scope.spawn(|| runs_out_and_resumes(&["--labels", LABELS]));
        runs_out_and_resumes(&[]);
    });
}

fn runs_out_and_resumes(labels: &[&str]) {
    let stall_second = |chat: &Chat| {
        if chat.number == 1 { Answer::default().fault(Fault::Hang) } else { label_by_keyword(chat) }
    };
    let sim = Sim::llama().respond(stall_second).start();
    let bench = Bench::new(&sim);
    bench.write("app.log", distinct_lines(30));
    let job = classify("app.log", &[labels, &["--chunk-lines", "10", "--json"]].concat());
    let partial = bench.run([&job[..], &["--time-limit", "4s"]].concat()).fails().json();
    assert_eq!((&partial["finished"], &partial["linesCovered"]), (&json!(false), &json!(10)));

    bench.write("app.log", distinct_lines(33));
    let whole = bench.run(job).ok().json();
    assert_eq!(rows(&whole).iter().map(|row| row.1).collect::<Vec<_>>(), [11, 11, 11]);
    assert_eq!(sim.chats()[2..].iter().map(|chat| chat.last().lines().count()).sum::<usize>(), 23);
    assert_eq!(std::fs::read_dir(bench.home().join("jobs")).unwrap().count(), 0);
}

#[test]
fn long_lines_are_chunked_to_fit_a_small_window() {
    let sim = Sim::llama().window(1024).respond(label_by_keyword).start();
    let bench = Bench::new(&sim);
    bench.write("app.log", distinct_lines(30).replace('\n', &format!("{}\n", " and so on".repeat(14))));
    assert_eq!(
        rows(&bench.json(classify("app.log", &["--labels", LABELS])))
            .iter()
            .map(|row| row.1)
            .collect::<Vec<_>>(),
        [10; 3]
    );
}

#[test]
fn the_message_of_a_structured_line_is_shown_wherever_it_stands() {
    let fields = |count: usize| r#""k8s.team":"payments","k8s.app":"checkout","#.repeat(count);
    let messages = ["upstream timed out", "no space left", "refused", r"\u5185\u5b58\u4e0d\u8db3"];
    for (before, after) in [(0, 3), (4, 4), (60, 4)] {
        let (before, after) = (fields(before), fields(after));
        let sim = labelling_sim();
        let bench = Bench::new(&sim);
        bench.write(
            "app.log",
            messages.map(|text| format!("{{{before}\"message\":\"{text}\",{after}\"v\":1}}\n")).concat(),
        );
        let output = bench.run(classify("app.log", &[])).ok();
        let output = output.prints("1 timeout").prints("1 disk full").prints("1 connection refused");
        output.prints("1 内存不足").prints("no space left");
        assert_eq!(sim.chats().len(), 1);
    }
}

#[test]
fn a_chained_trace_is_one_entry_despite_its_blank_lines() {
    let trace =
        |error: &str| format!("Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n{error}\n");
    let entry = format!(
        "10:00 ERROR job failed\n{}\nDuring handling of the above exception, another exception occurred:\n\n{}\n",
        trace("KeyError: 'k'"),
        trace("OSError: no space left")
    );
    let sim = labelling_sim();
    let bench = Bench::new(&sim);
    bench.write("app.log", entry.repeat(2));
    let result = bench.json(classify("app.log", &["--labels", LABELS]));
    assert_eq!(rows(&result), [("disk full", 16)]);
    assert_eq!((&result["rows"][0]["entries"], &result["linesMatched"]), (&json!(2), &json!(16)));
}

#[test]
fn a_matched_line_has_the_cause_of_its_trace_and_counts_once() {
    let entry =
        |cause: &str| format!("10:00 ERROR job failed\na.IOException: {cause}\n\tat a.B.c(B.java:1)\n");
    let unmatched = "10:01 WARN retry\na.IOException: refused\n\tat a.B.c(B.java:1)\n";
    let no_trace = "10:02 ERROR lease expired\nTypeError: refused\n";
    let sim = labelling_sim();
    let bench = Bench::new(&sim);
    let (slow, full) = (entry("timed out"), entry("no space"));
    bench.write("app.log", format!("{slow}{unmatched}{full}{no_trace}{slow}{no_trace}{slow}"));
    let result = bench.json(classify("app.log", &["--labels", LABELS, "--pattern", "ERROR"]));
    assert_eq!(rows(&result), [("timeout", 3), ("disk full", 1), ("other", 2)]);
    assert_eq!((&result["linesMatched"], &result["linesCovered"]), (&json!(6), &json!(6)));
}
