use super::*;

fn parse(source: &str, format: Format) -> Document {
    Document::parse(source.into(), format, &[], 1200).unwrap()
}

fn seen(source: &str, format: Format) -> Vec<String> {
    parse(source, format).segments.into_iter().map(|segment| segment.text).collect()
}

#[track_caller]
fn answered(source: &str, format: Format, answer: &str) -> String {
    let spliced = parse(source, format).splice(&Fragments::default(), |_| Some(answer));
    assert_eq!(spliced.rejected, [0usize; 0], "{answer}");
    spliced.text
}

#[test]
fn the_model_sees_only_the_prose_of_markdown() {
    let source = "---\ntitle: Hidden\n---\n# Title {#id}\n\n[![ci](a.svg)](b) Run `make` as [the\nguide](g.md \"t\") \
        says.[^1]\n\n```sh\nmake all\n```\n\n| Name | [GPL-3.0](l) |\n|---|---|\n| **Bold** | `a\\|b` |\n\n- [x] Done at \
        https://example.com/a_b.\n\n> [!NOTE]\n> Fish &amp; \\*chips\n\n:::tip\nPress <kbd>Enter</kbd> now\n:::\n\n\
        <p align=\"center\">Centred <b>text</b></p>\n\n[^1]: A note.\n";
    let expected = [
        "Title",
        "Run {1} as <a1>the guide</a1> says.{2}",
        "Name",
        "Bold",
        "Done at {1}.",
        "Fish & *chips",
        "Press {1} now",
        "Centred <a1>text</a1>",
        "A note.",
    ];
    assert_eq!(seen(source, Format::Markdown), expected);
    assert_eq!(seen(&source.replace('\n', "\r\n"), Format::Markdown), expected);
}

#[test]
fn the_model_sees_only_the_prose_of_html() {
    let source = "<!DOCTYPE html><title>A &amp; B</title><style>p{}</style><script>if (a<b) x('<p>no')</script>\
        <nav><a href=/>Home</a> | <a href=b>About</a></nav><p title='no'>Call <code>f(<b>x</b>)</code>\n  <em>now</em> \
        &copy 2020<br>Next &lt;a1&gt;<pre>no</pre><p translate=no>no</p><select><option>no<option value=1>One</select>\
        <a href=c><div>Card</div></a><img alt=\"no";
    let expected = ["A & B", "Home", "About", "Call {1} <a1>now</a1> © 2020", "Next {1}", "One", "Card"];
    assert_eq!(seen(source, Format::Html), expected);
}

#[test]
fn plain_text_keeps_its_paragraphs_and_lists() {
    let source = "Title\r\n=====\r\n\r\nThis line is long enough to have been wrapped by an editor, and\r\nit goes on.\r\n\r\n  \
        - first\r\n  2. second\tthird\r\n";
    assert_eq!(
        answered(source, Format::Text, "x\ny"),
        "x y\r\n=====\r\n\r\nx y\r\n\r\n  - x y\r\n  2. x y\tx y\r\n"
    );
}

#[test]
fn wide_and_no_break_spaces_at_the_ends_stay_in_the_source() {
    assert_eq!(
        answered("<p>\u{3000}\u{3000}段落&nbsp;</p>", Format::Html, "x"),
        "<p>\u{3000}\u{3000}x&nbsp;</p>"
    );
}

#[test]
fn lines_may_end_with_cr_alone() {
    assert_eq!(answered("# a\r\r```\rb\r```\rc\r", Format::Markdown, "x"), "# x\r\r```\rb\r```\rx\r");
}

#[test]
fn answers_stay_text() {
    assert_eq!(answered("| a |\n|---|\n", Format::Markdown, "x | <b>"), "| x \\| \\<b> |\n|---|\n");
    assert_eq!(answered("a\n", Format::Markdown, "1. [x](y)"), "1\\. \\[x\\](y)\n");
    assert_eq!(answered("# a\n", Format::Markdown, "1. C# & snake_case"), "# 1. C# & snake_case\n");
    assert_eq!(answered("See [a](b)\n", Format::Markdown, "Oh!<a1>c</a1>"), "Oh\\![c](b)\n");
    assert_eq!(answered("<p>a</p>", Format::Html, "</p><script>&"), "<p>&lt;/p&gt;&lt;script&gt;&amp;</p>");
}

#[test]
fn emphasis_survives_chinese_punctuation_and_stray_spaces() {
    let source = "**Note:** it _is_ so\n";
    assert_eq!(
        answered(source, Format::Markdown, "<a1>注意：</a1>它<a2>是</a2>这样"),
        "**注意：** 它 _是_ 这样\n"
    );
    assert_eq!(answered(source, Format::Markdown, "a<a1> b </a1>c <a2>d</a2>."), "a **b** c _d_.\n");
}

#[test]
fn a_link_named_by_its_words_keeps_its_target() {
    let definition = "\n\n[guide]: g.md\n";
    for (source, answer, expected) in [
        ("See [guide].", "Voir <a1>le guide</a1>.", "Voir [le guide][guide]."),
        ("See [guide][].", "Voir <a1>le guide</a1>.", "Voir [le guide][guide]."),
        ("[guide]", "指南", "[指南][guide]"),
    ] {
        assert_eq!(
            answered(&format!("{source}{definition}"), Format::Markdown, answer),
            format!("{expected}{definition}")
        );
    }
}

#[test]
fn an_answer_that_would_change_the_markup_is_withdrawn_alone() {
    let document = parse("One\n\nUse `a` or `b`\n\nThree\n", Format::Markdown);
    let spliced = document.splice(&Fragments::default(), |segment| {
        Some(if segment.atoms.is_empty() { "x" } else { "y {1}{2}" })
    });
    assert_eq!((spliced.text.as_str(), spliced.rejected), ("x\n\nUse `a` or `b`\n\nx\n", vec![1]));
    assert_eq!(document.lines(), [1, 3, 5]);
}

#[test]
fn links_that_are_defined_elsewhere_stay_links() {
    assert_eq!(
        answered("See [`Vec`] or [this][label]", Format::Markdown, "{1}、<a1>这个</a1>"),
        "[`Vec`]、[这个][label]"
    );
}

#[test]
fn a_secret_travels_as_a_placeholder() {
    let document =
        Document::parse("Log in with hunter2 now".into(), Format::Text, std::slice::from_ref(&(12..19)), 99)
            .unwrap();
    assert_eq!(document.segments[0].text, "Log in with {1} now");
    assert_eq!(document.splice(&Fragments::default(), |_| Some("{1} : entrez")).text, "hunter2 : entrez");
}

#[test]
fn long_paragraphs_are_cut_after_sentences() {
    let document = Document::parse(
        "One two *three* four. Five six. 七八九。十十十十十十。".into(),
        Format::Markdown,
        &[],
        34,
    )
    .unwrap();
    let texts: Vec<_> = document.segments.iter().map(|segment| &segment.text).collect();
    assert_eq!(texts, ["One two <a1>three</a1> four.", "Five six. 七八九。", "十十十十十十。"]);
    assert!(document.splice(&Fragments::default(), |_| Some("Words.")).text.ends_with("four. Words. Words."));
}

#[test]
fn deep_nesting_is_no_danger() {
    let html = format!("{}deep{}", "<b>".repeat(50_000), "</b>".repeat(50_000));
    assert_eq!(seen(&html, Format::Html), ["deep"]);
    assert_eq!(seen(&format!("{}deep", "> ".repeat(50_000)), Format::Markdown), ["deep"]);
}

#[test]
fn too_many_parts_are_refused() {
    let refusal = |source, format| Document::parse(source, format, &[], 1200).unwrap_err().to_string();
    let short_rows = format!("{}\n{}\n{}", "|a".repeat(1_000), "|-".repeat(1_000), "b\n".repeat(1_000));
    for source in ["[".repeat(1_000_000), short_rows] {
        assert!(refusal(source, Format::Markdown).contains("lines and marks"));
    }
    assert!(refusal("a\t".repeat(limits::MAX_PARTS + 1), Format::Text).contains("segments"));
}

#[test]
fn attributes_and_roles_travel_with_what_they_belong_to() {
    let source = "Press [go](a.md){ .button } or see {ref}`label`.\n";
    assert_eq!(seen(source, Format::Markdown), ["Press <a1>go</a1> or see {1}."]);
    assert_eq!(
        answered(source, Format::Markdown, "{1}：<a1>去</a1>"),
        "{ref}`label`：[去](a.md){ .button }\n"
    );
}

#[test]
fn chinese_as_it_is_typed_keeps_its_bold_text_and_addresses() {
    let source = "**注意：**见https://zh.example/wiki/中文 或https://a.example/查看\n1、甲\n2、乙\n#丙\n丁\n";
    assert_eq!(seen(source, Format::Markdown), ["<a1>注意：</a1>见{1} 或{2}查看", "甲", "乙", "丙", "丁"]);
    assert_eq!(
        answered("**注意：**小心", Format::Markdown, "<a1>Note:</a1> take care"),
        "**Note:** take care"
    );
}
