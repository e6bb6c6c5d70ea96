use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn body(window: u32) -> Value {
    json!({"baseURL": "http://127.0.0.1:1/v1", "reasoning": "off",
        "models": [{"id": "qwen3:8b", "contextWindow": window}]})
}

fn add_all(patch: &mut Patch) -> Result<(), Error> {
    patch.set_provider("local", &body(32768), Author::Setup, false)?;
    patch.set_config(DEFAULT_MODEL_ROW, &json!({"provider": "local", "model": "qwen3:8b"}), Author::Setup)
}

/// Adds, adds again, updates and removes. Returns the text with everything added.
fn round_trip(original: &str) -> String {
    let mut patch = Patch::parse(original).unwrap();
    add_all(&mut patch).unwrap_or_else(|error| panic!("{error}\n{original}"));
    let added = patch.text().to_owned();
    assert_eq!(patch.provider("local"), Some(&body(32768)), "{added}");
    assert_eq!(patch.config(DEFAULT_MODEL_ROW).unwrap()["provider"], "local", "{added}");
    assert_eq!(added.contains('\r'), original.contains('\r'));
    assert!(!original.contains('\r') || !added.replace("\r\n", "").contains('\n'), "{added:?}");

    add_all(&mut patch).unwrap();
    assert_eq!(patch.text(), added);
    patch.set_provider("local", &body(65536), Author::Setup, false).unwrap();
    assert_eq!(patch.provider("local"), Some(&body(65536)));
    assert_eq!(patch.remove_added(Author::Setup).unwrap(), [0; 0]);
    assert_eq!(patch.text(), original, "{added}");
    added
}

fn keeps_every_line(original: &str, edited: &str) -> bool {
    let mut lines = edited.lines();
    original.lines().filter(|line| *line != "[]").all(|wanted| lines.any(|line| line == wanted))
}

const ROWS: [&str; 14] = [
    "- id: kept\n  config:\n    text: |+\n      你好\n      \u{3000}\n\n\n",
    "- id: llm-pi-ai\n  config:\n    providers:\n      &name c:\n        note: >+\n          x\n\n",
    "# 我的配置\n",
    "\n",
    "- {id: tool-web, disabled: true} # 不要\n",
    "- id: tool-bash\n  disabled: !!js process.platform === 'win32'\n",
    "- id: persona\n  config:\n    text: |\n      one\n      # not a comment\n\n",
    "- id: agent-default-model\n  config: {provider: deepseek, model: 'v4'}   # cloud\n",
    "- id: llm-pi-ai\n  config:\n    providers:\n      云:\n        models:\n        - id: a\n        # old\n",
    "-   id: llm-pi-ai\n    config:\n        providers: # none yet\n        other: !!js |\n          1 + 1\n",
    "- id: llm-pi-ai\n  config:\n    providers: {\n      a: {api: x} # mine, all mine\n    }\n",
    "- id: llm-pi-ai\n  config:\n    retries: \"3\"  # c\n",
    "- id: llm-pi-ai\n  disabled: false\n",
    "-\n  insert:\n    - id: llm-pi-ai\n      config:\n        providers:\n          b:\n            key: >-\n              x\n",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 200, ..Default::default() })]

    #[test]
    fn every_line_stays_and_undo_restores_every_byte(
        rows in prop::collection::vec(prop::sample::select(&ROWS[..]), 1..5),
        crlf: bool,
        indented: bool,
        open_end: bool,
    ) {
        let mut text = rows.concat();
        prop_assume!(!lacks_list(&text));
        if indented {
            text = text.lines().map(|line| format!("  {line}\n")).collect();
        }
        if open_end {
            text.truncate(text.trim_end().len());
        }
        if crlf {
            text = text.replace('\n', "\r\n");
        }
        let added = round_trip(&text);
        prop_assert!(keeps_every_line(&text, &added), "{}", added);
    }

    #[test]
    fn any_text_is_refused_or_edited_rightly(text in "(- |id: |llm-pi-ai|config: |providers: |[\\[\\]{},#&*?:'é\r\n ]|\n  |a){0,14}") {
        if let Ok(mut patch) = Patch::parse(&text) && add_all(&mut patch).is_ok() {
            prop_assert_eq!(Patch::parse(patch.text()).unwrap().provider("local").cloned(), Some(body(32768)));
        }
    }
}

#[test]
fn an_empty_list_gives_way_to_block_rows() {
    let added = round_trip("# Your patch layer\n[]\n");
    let rows: Vec<&str> = added.lines().filter(|line| !line.contains('#')).collect();
    assert_eq!(rows[..4], ["- id: llm-pi-ai", "  config:", "    providers:", "      local:"]);
}

#[test]
fn flow_lists_stay_flow_lists() {
    for original in [
        "[ {id: a, disabled: true} ]\n",
        "[] # nothing\n",
        "--- []\n",
        "[\n  {id: a},\n]\n",
        "[\r\n  {\"id\": \"a\"} # last\r\n]",
        "[{id: llm-pi-ai, config: {providers: {mine: {api: x}}}}]\n",
        "- id: llm-pi-ai\n  config: {providers: {}}\n",
        "- id: llm-pi-ai\n  config:\n    providers: {\n    }\n",
        "- {id: llm-pi-ai, config: {}}\n",
        "---\n- id: llm-pi-ai\n  config:\n...\n",
    ] {
        round_trip(original);
    }
}

#[test]
fn a_value_that_stands_for_nothing_gives_way_and_comes_back() {
    for nothing in [" null", " ~ # none yet", " {}", " []", "\n      Null", "\n     {}"] {
        for key in ["config:", "config:\n    providers:"] {
            let added = round_trip(&format!("- id: llm-pi-ai\n  {key}{nothing}\n- id: next\n"));
            assert!(
                added.contains("\n      local:\n") && added.matches(PROVIDERS_ROW).count() == 1,
                "{added}"
            );
        }
    }
}

#[test]
fn a_null_in_braces_becomes_an_empty_mapping() {
    for nothing in [": null", ": ", ":", ": []", " : ~"] {
        let mut patch =
            Patch::parse(&format!("[{{id: llm-pi-ai, config: {{\"providers\"{nothing}}}}}]")).unwrap();
        add_all(&mut patch).unwrap();
        assert_eq!(patch.provider("local"), Some(&body(32768)));
        patch.remove_added(Author::Setup).unwrap();
        assert_eq!(patch.config(PROVIDERS_ROW), Some(&json!({"providers": {}})));
    }
}

#[test]
fn a_file_without_a_list_is_left_with_one() {
    let mut patch = Patch::parse("--- # only this").unwrap();
    add_all(&mut patch).unwrap();
    patch.remove_added(Author::Setup).unwrap();
    assert_eq!(patch.text(), "--- # only this\n[]\n");
}

#[test]
fn a_foreign_provider_is_replaced_only_by_force() {
    for original in [
        "- id: llm-pi-ai\n  config:\n    providers:\n      local:\n        api: x\n      kept: {api: z}\n",
        "[{id: llm-pi-ai, config: {providers: {local: {api: x}, kept: {api: z}}}}]\n",
    ] {
        let mut patch = Patch::parse(original).unwrap();
        assert!(matches!(add_all(&mut patch), Err(Error::Foreign(_))));
        assert_eq!(patch.text(), original);
        patch.set_provider("local", &body(1), Author::Route, true).unwrap();
        assert_eq!(patch.provider("local"), Some(&body(1)));
        assert_eq!(patch.provider("kept"), Some(&json!({"api": "z"})));
    }
}

#[test]
fn undo_keeps_what_the_user_added_or_edited_since() {
    let edited = round_trip("[]\n").replace("    providers:\n", "    providers:\n      mine: {api: x}\n");
    let mut patch = Patch::parse(&edited.replace("provider: local", "provider: mine")).unwrap();
    assert_eq!(patch.remove_added(Author::Setup).unwrap(), [7]);
    assert_eq!(patch.config(PROVIDERS_ROW), Some(&json!({"providers": {"mine": {"api": "x"}}})));
    assert_eq!(patch.config(DEFAULT_MODEL_ROW).unwrap()["provider"], "mine");
}

#[test]
fn an_edit_never_reaches_another_row_through_an_anchor() {
    let shared = "- id: llm-pi-ai\n  config: &c\n    providers:\n      a: 1\n- id: other\n  config: *c\n";
    assert!(matches!(add_all(&mut Patch::parse(shared).unwrap()), Err(Error::Uneditable)));
}

#[test]
fn aliases_may_be_many_but_not_expand_without_end() {
    round_trip(&format!("- {{id: a, config: &c {{x: 1}}}}\n{}", "- {id: b, config: *c}\n".repeat(200)));
    let swelling = format!("- a: &a {}\n  b: [{}]\n", "x".repeat(100_000), "*a,".repeat(90));
    assert!(Patch::parse(&swelling).unwrap_err().to_string().contains("too large"));
}

#[test]
fn files_that_dsh_refuses_are_refused() {
    assert!(matches!(Patch::parse("[]\n- id: a\n"), Err(Error::Syntax(_))));
    assert!(matches!(Patch::parse(&"[".repeat(100_000)), Err(Error::Syntax(_))));
    assert!(matches!(Patch::parse("id: a\n"), Err(Error::NotAList)));
    assert!(matches!(Patch::parse("- id: a\n- id：b\n"), Err(Error::NotARow(2))));
}
