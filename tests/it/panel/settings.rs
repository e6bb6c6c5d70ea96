//! Saving to config.toml.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Page, assert_says};
use crate::proxy::Served;
use crate::sim::Sim;
use crate::trim::conversation::Conversation;

#[tokio::test]
async fn a_saved_setting_holds_for_the_next_request_and_the_rest_of_the_file_stays() {
    let sim = Sim::ollama().start();
    for newline in ["\n", "\r\n"] {
        let before = "# 我的设置\n[trim]\n# why\npreset  =  'light' # for now\nshorten = true\n"
            .replace('\n', newline);
        let page = Page(Served::configured(&sim, &before));
        page.save(json!({"trim.preset": "off"})).await.unwrap();
        assert_eq!(page.config(), before.replace("'light'", "\"off\""));
        page.0.ask(&Conversation::new("go")).await;
        assert_eq!(page.get("status").await["requests"][0]["saving"]["changed"], false);
    }
}

#[tokio::test]
async fn comments_outlive_the_values_that_they_stood_at() {
    let before = "# one\ncontext = 4096 # two\n[trim]\nkeep_tools = [\n  'a', # three\n]\n# four\n[guard.task_models]\nqa = 'x' # five\n";
    let page = Page(Served::configured(&Sim::ollama().start(), before));
    let changes = json!({"context": null, "trim.keep_tools": ["b"], "guard.task_models": {"code": "y"}});
    let saved = page.save(changes.clone()).await.unwrap();
    for (key, value) in changes.as_object().unwrap() {
        assert_eq!(saved["values"][key], *value);
    }
    let after = page.config();
    assert!(
        ["# one", "# two", "# three", "# four", "# five"].iter().all(|note| after.contains(note)),
        "{after}"
    );
}

#[tokio::test]
async fn a_file_that_changed_elsewhere_is_not_overwritten() {
    let page = Page(Served::configured(&Sim::ollama().start(), "context = 4096\n"));
    let revision = page.get("settings").await["revision"].take();
    page.0.bench.config("context = 8192\n");
    assert_ne!(page.get("status").await["revision"], revision);
    let refusal = page.try_call("save", json!({"revision": revision, "changes": {"context": 512}})).await;
    assert_eq!(refusal.unwrap_err()["code"], "conflict");
    assert_eq!(page.config(), "context = 8192\n");
}

#[tokio::test]
async fn a_bad_value_or_a_key_that_is_not_the_pages_saves_nothing() {
    let page = Page(Served::configured(&Sim::ollama().start(), "# mine\n"));
    let refused = json!({
        "trim.preset": "heavy", "context": 3, "proxy.max_tokens": 1.5, "trim.drop_sections": ["nonsense"],
        "launch.llama_server": "other", "launch.ollama": "other", "launch.llama_args": ["--verbose"],
        "launch.commands": {}, "launch.with_dsh": "ollama", "launch": {"ollama": "other"},
        "api_key": "k", "proxy.token": "k", "trim.page_file": "config.toml", "guard.allow_roots": ["/"],
    });
    for (key, value) in refused.as_object().unwrap() {
        assert_says(&page.save(json!({"trim.shorten": false, key: value})).await.unwrap_err(), key);
        assert_eq!(page.config(), "# mine\n");
    }
}

#[tokio::test]
async fn every_field_of_the_form_is_saved_and_read_back_as_text() {
    let sim = Sim::ollama().start();
    let page = Page(Served::before(&sim));
    let form: Value =
        page.0.request(Method::GET, "/panel/settings.json").send().await.unwrap().json().await.unwrap();
    let awkward = "名 \"'\\\n[launch]\nollama = 'x' # '''";
    for field in form.as_array().unwrap().iter().flat_map(|group| group["fields"].as_array().unwrap()) {
        let key = field["key"].as_str().unwrap();
        let values = match field["type"].as_str().unwrap() {
            _ if key == "endpoint" => json!([sim.url()]),
            "switch" => json!([true, false]),
            "choice" => field["options"].clone(),
            "number" if field["step"] == "any" => json!([0.5]),
            "number" => field["range"].clone(),
            "list" => json!([["tool:goal"], []]),
            "pairs" => json!([{"commit-message": awkward}]),
            "blocks" => json!([[{"from": awkward, "to": "end"}]]),
            _ => json!([awkward]),
        };
        for value in values.as_array().unwrap() {
            assert_eq!(page.save(json!({key: value})).await.unwrap()["values"][key], *value, "{key}");
        }
    }
    assert!(page.config().parse::<toml::Table>().unwrap()["launch"].get("ollama").is_none());
}
