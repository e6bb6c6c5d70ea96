use proptest::prelude::*;

use super::*;

/// The lines of a table, with each `{key}` made into a random-looking text. None is spelled out, since scanners of
/// repositories would take it for a real one.
fn cases(table: &str) -> impl Iterator<Item = String> {
    let lines = table.lines().filter(|line| !line.is_empty() && !line.starts_with("## "));
    lines.map(|line| line.replace("{key}", &"Ab1".repeat(12)).replace('⏎', "\n"))
}

#[test]
fn what_stands_between_angle_quotes_is_masked_and_nothing_else() {
    let secret = regex::Regex::new("«[^»]*»").unwrap();
    let wrong = cases(include_str!("cases.txt")).filter_map(|case| {
        let (text, expected) = (case.replace(['«', '»'], ""), secret.replace_all(&case, MASK));
        let mut masker = LineMasker::default();
        let streamed: Vec<_> = text.lines().map(|line| masker.mask(line)).collect();
        let is_right = mask(&text) == expected
            && mask(&expected) == expected
            && streamed.iter().map(|line| line.trim()).eq(expected.lines().map(str::trim));
        (!is_right).then(|| format!("{case}\n  became {}\n", mask(&text)))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_line_that_is_cut_anywhere_shows_nothing_of_its_password() {
    for line in [
        r#"{"password": "Zq Zq9", "a": 1}"#,
        r#"x="{\"pwd\":\"Zq Zq9\"}""#,
        "<password>ZqZq9</password>",
        "--token 'Zq Zq9'",
    ] {
        for end in 0..=line.len() {
            assert!(!mask(&line[..end]).contains('Z'), "{}", &line[..end]);
        }
    }
}

#[test]
fn a_private_key_is_masked_whole_or_line_by_line() {
    let text = format!(
        "a\n-----BEGIN {0}-----\n{1}\nc2hvcnQ=\n-----END {0}-----\nb",
        "RSA PRIVATE KEY",
        "Ab1+".repeat(16)
    );
    assert_eq!(mask(&text), "a\n[secret]\n\n\n\nb");
    let mut masker = LineMasker::default();
    let lines: Vec<_> = text.lines().map(|line| masker.mask(line)).collect();
    assert_eq!(lines, ["a", MASK, MASK, MASK, "-----END RSA PRIVATE KEY-----", "b"]);
}

#[test]
fn a_private_key_is_masked_behind_a_header_and_a_cut_one_hides_no_more() {
    let (begin, body) = (format!("app | -----BEGIN {}-----", "PRIVATE KEY"), "Ab1+".repeat(16));
    let log = [begin.as_str(), &format!("app | {body}"), "app | c2hvcnQ=", r#"{"msg":"next"}"#, "done"];
    let mut masker = LineMasker::default();
    assert_eq!(log.map(|line| masker.mask(line)), ["app | [secret]", MASK, MASK, log[3], log[4]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn ranges_are_ordered_and_lines_survive(text in r#"(password|token|密码|[=:："'\\ \n@|<“”]|://|sk-|[a-zA-Z0-9]{1,20}|错误){0,30}"#) {
        prop_assert!(find(&text).windows(2).all(|pair| pair[0].end < pair[1].start));
        prop_assert_eq!(mask(&text).matches('\n').count(), text.matches('\n').count());
    }
}
