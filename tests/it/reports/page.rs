use dsh_bench::report::page::{Language, plots};
use dsh_bench::store::Home;
use html5gum::{Token, Tokenizer};
use serde_json::json;

use super::{GOOD, POOR, RECALL, save_speed, token_savior, two_models};
use crate::sim::{Answer, Sim};
use crate::support::Bench;

const MARKUP: &str = "=1+1|<script>x</script><img src=x>\"'[a](b)";

/// Nothing in the page may run or be fetched.
#[track_caller]
fn assert_inert(html: &str) {
    for token in Tokenizer::new(html).flatten() {
        let Token::StartTag(tag) = token else { continue };
        let name = String::from_utf8_lossy(&tag.name);
        assert!(!["script", "img", "link", "iframe", "a"].contains(&&*name), "{name}");
        assert!(tag.attributes.keys().all(|key| !key.starts_with(b"on") && !key.ends_with(b"src")), "{name}");
    }
    assert!(!html.contains("url(") && !html.contains("NaN"));
}

fn request(tool: &str) -> serde_json::Value {
    let function =
        json!({"name": tool, "description": "Does a thing. ".repeat(40), "parameters": {"type": "object"}});
    json!({"messages": [{"role": "user", "content": "private words"}], "tools": [{"type": "function", "function": function}]})
}

#[test]
fn the_page_has_the_verdict_first_and_then_five_plots() {
    let sim = two_models().speed(200_000.0, 20_000.0).start();
    let bench = Bench::new(&sim);
    for model in [GOOD, POOR] {
        bench.json([model]);
    }
    bench.json(["window", GOOD, "--context", "2048"]);
    bench.json(["recall", POOR].iter().chain(&RECALL));
    let title = json!({"messages": [{"role": "user", "content": "Name this."}]});
    for (name, request) in [("1", request("lookup")), ("2", title)] {
        let capture = json!({"at": "2027-01-01T00:00:00Z", "accepted": true, "notes": [], "before": request, "after": request});
        bench.write(bench.home().join(format!("captures/{name}.capture.json")), capture.to_string());
    }
    drop(sim);

    bench.run(["report"]).ok().prints("dsh-bench-report.html");
    let html = bench.read("dsh-bench-report.html");
    assert_inert(&html);
    let plots: Vec<_> = html.split("<section").collect();
    assert!(plots[0].contains("fit to drive DSH") && plots[0].contains("Which for what"));
    assert_eq!(plots.len(), 6);
    for (plot, sign) in plots[1..].iter().zip(["<circle", "class=\"target\"", "✓", "no-call", "lookup"]) {
        assert!(plot.contains(sign), "{sign} is not in {plot}");
    }
    assert!(!html.contains("private words"));
}

#[test]
fn text_from_models_and_users_stays_text() {
    let sim = Sim::ollama().named(MARKUP).window(16384).always(Answer::call(MARKUP, "{}")).start();
    let bench = Bench::new(&sim);
    bench.json(["tools", MARKUP, "--only", "selection"]);
    bench.write("request.json", request(MARKUP).to_string());
    let report = |format| {
        bench.run(["report", "--format", format, "--request", "request.json", "-o", "-"]).ok().stdout
    };

    let html = report("html");
    assert_inert(&html);
    assert!(html_escape::decode_html_entities(&html).contains(MARKUP));

    let markdown = report("markdown");
    let mut text = String::new();
    for event in pulldown_cmark::Parser::new_ext(&markdown, pulldown_cmark::Options::ENABLE_TABLES) {
        use pulldown_cmark::{Event, Tag};
        match event {
            Event::Text(words) => text += &words,
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. }) => panic!("{event:?}"),
            _ => {}
        }
    }
    assert!(text.contains(MARKUP) && text.contains("unknown-tool"), "{text}");

    let csv = report("csv");
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!([&rows[0][0], &rows[0][2], &rows[0][4]], [&format!("'{MARKUP}"), "scenarios", "0.0"]);
}

#[test]
fn a_loss_stays_a_number_in_csv() {
    let bench = Bench::offline();
    save_speed(&bench, "1-speed", "模型", 64, 100.0, 0.01);
    save_speed(&bench, "2-speed", "a;=b", 64, 50.0, 0.01);
    bench.run(["report", "模型", "a;=b", "--out", "figures.CSV"]).ok();
    let csv = bench.read("figures.CSV");
    assert!(
        csv.starts_with("\u{FEFF}model,") && csv.contains("\n模型,speed,decode at 512,tokPerSec,100.0,"),
        "{csv}"
    );
    assert!(csv.contains("\na;'=b,") && csv.contains(",worse,intervals,-0.5,"), "{csv}");
}

#[test]
fn only_an_earlier_report_is_replaced() {
    let bench = Bench::offline();
    token_savior(&bench, "old:7b");
    for name in ["r.html", "r.md", "r.csv"] {
        bench.write(name, "mine");
        bench.run(["report", "--out", name]).exits(1).says("--overwrite");
        assert_eq!(bench.read(name), "mine");
        bench.run(["report", "--out", name, "--overwrite"]).ok();
        bench.run(["report", "--out", name]).ok();
        assert!(bench.read(name).contains("old:7b"));
    }
    bench.run(["report", "--request", "r.md"]).exits(1).says("not a usable chat request");
    bench.run(["report", "--out", "-", "--json"]).exits(2);
}

#[tokio::test]
async fn the_fragment_shows_one_model_and_names_what_is_missing() {
    let bench = Bench::offline();
    token_savior(&bench, "old:7b");
    let home = Home::at(bench.home());
    let chinese = plots(&home, Some("old:7b"), Language::Chinese).await.unwrap();
    assert!(chinese.contains("每块行数") && chinese.contains("尚未测量") && !chinese.contains("style="));
    let unknown = plots(&home, Some("other"), Language::English).await.unwrap();
    assert_eq!(unknown.matches("Not measured").count(), 5);
}
