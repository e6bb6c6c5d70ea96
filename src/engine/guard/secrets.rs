//! Finds credentials in text, so that they reach neither a model nor a result.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// What stands in for a secret.
pub const MASK: &str = "[secret]";

/// Words that follow `password:` or `token=` in messages and code, and that explain an error.
const NOT_SECRET: &[&str] = &[
    "yes",
    "no",
    "true",
    "false",
    "null",
    "none",
    "nil",
    "undefined",
    "empty",
    "required",
    "missing",
    "invalid",
    "incorrect",
    "expired",
    "authentication",
    "permission",
    "string",
    "str",
    "&str",
    "optional",
];

/// A pattern whose last matching group, or else whole match, is a secret if `confirms` agrees.
struct Rule {
    pattern: Regex,
    confirms: fn(&Captures, &str) -> bool,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let rule = |pattern: &str, confirms| Rule {
        pattern: Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("a fixed pattern"),
        confirms,
    };
    let value = r#"(?:\\"([^"\r\n]+?)\\"|"((?:[^"\\\r\n]|\\.)+)"|'([^'\r\n]+)'|([^\s"'`<，。；、）][^\s"'`，。；、）]*))"#;
    let assigned = |keys: &str| {
        format!(r#"(?:{keys})(?:\\?["'])?([ \t]*(?:=>|:=|[=:：]|%3[Dd]|\\u003[Dd])[ \t]*){value}"#)
    };
    vec![
        rule(
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:-?[^-])*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|(?:(?:\s|\\[rn])+[A-Za-z0-9+/=]{16,})*)",
            |_, _| true,
        ),
        // A line of a key's body, met without its first line.
        rule(r"(?mR)^[ \t]*([A-Za-z0-9+/]{60,76}={0,2})[ \t]*$", |_, body| is_like_base64(body)),
        rule(
            concat!(
                r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{28,}|AIza[A-Za-z0-9_-]{30,}",
                r"|(?:gh[pousr]|github_pat|hf|npm|[sr]k_live|[sr]k_test)_[A-Za-z0-9_]{20,}",
                r"|(?:glpat|xox[abeprs]|xapp)-[A-Za-z0-9_-]{10,}",
                r"|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{2,}\.[A-Za-z0-9_-]*)",
            ),
            |_, _| true,
        ),
        rule(r"\bsk-[A-Za-z0-9_-]{16,}", |_, key| {
            key.contains(|c: char| c.is_ascii_digit() || c.is_uppercase())
        }),
        rule(r"hooks\.slack\.com/services/([A-Za-z0-9/]+)", |_, _| true),
        rule(r"://[^\s/:@]*:([^\s/]+)@", |_, password| !is_stand_in(password)),
        rule(r"\b(?i-u:bearer|basic) +([A-Za-z0-9._~+/-]{8,}=*)", |_, token| looks_generated(token)),
        rule(
            r"(?i-u:authorization)[\x22']?[:=] *[\x22']?(?:[A-Za-z]+ +)([A-Za-z0-9._~+/-]{8,}=*)",
            |_, token| !token.bytes().all(|byte| byte.is_ascii_lowercase()),
        ),
        rule(&format!(r"--(?:password|passwd|token|secret|api-key) +{value}"), |_, value| {
            !value.starts_with('-') && !is_stand_in(value)
        }),
        rule(r"<(?i-u:password|passwd|secret|token|api_?key)>([^<\r\n]+)</", |_, value| !is_stand_in(value)),
        rule(r#"(?i-u:password|secret|token|api_?key)" +value="([^"\r\n]+)""#, |_, value| {
            !is_stand_in(value)
        }),
        rule(r"(?i-u:identified by|password) '([^'\r\n]+)'", |_, value| !is_stand_in(value)),
        rule(r#"(?i-u:cookie)["']?: *["']?([^\s"'=]+=[^\s"';]+(?:; ?[^\s"'=]+=[^\s"';]+)*)"#, |_, _| true),
        rule(
            r#"\b(?:mysql[a-z]* (?:[^\r\n|;]*? )?-p|curl (?:[^\r\n|;]*? )?(?:-u|--user) +["']?[^\s:]+:)["']?([^\s"']+)"#,
            |_, value| !is_stand_in(value),
        ),
        // In a sentence, only a digit tells a password from the next word.
        rule(
            r#"(?:(?i-u:password is |\bpass=)|(?:密码|口令)[是为] ?)["']?([!#-&(-~]{6,})"#,
            |_, value| value.contains(|c: char| c.is_ascii_digit()),
        ),
        rule(
            &assigned(
                r"(?i-u:password(?:[0-9]|_?confirm(?:ation)?)?|passwd|passphrase|pwd|[_.]pass)|密码|口令",
            ),
            |found, value| {
                let is_folder = found[0].starts_with("PWD=/");
                !is_folder && !is_stand_in(value) && !is_expression(found, value)
            },
        ),
        rule(
            &assigned(concat!(
                r"(?i-u:secret|token|credentials?|signature|cookie|session_?id",
                r"|(?:api|access|private|secret|account|auth|app|signing|encryption)[_-]?key(?:_base)?)|密钥|秘钥|令牌",
            )),
            // Parsers and prose say "token: x" too, so a loose assignment needs a value like a key.
            |found, value| {
                let is_quoted = found.get(5).is_none();
                let is_plausible =
                    &found[1] == "=" || is_quoted && value.len() >= 6 || looks_generated(value);
                is_plausible && !is_stand_in(value) && !is_expression(found, value)
            },
        ),
    ]
});

fn is_stand_in(value: &str) -> bool {
    let word = value.trim_end_matches([')', ',', '.', ';', '}']);
    value.starts_with(MASK)
        || ["${", "{{", "$("].iter().any(|start| value.starts_with(start))
        || word.chars().all(|c| c == '*')
        || NOT_SECRET.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Whether an unquoted value is code, as in `password = read_password(user)`.
fn is_expression(found: &Captures, value: &str) -> bool {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || "_.:".contains(c));
    found.get(5).is_some()
        && &found[1] != "="
        && (value.starts_with('=')
            || value.split_once(['(', '[', '<']).is_some_and(|(name, _)| is_name(name)))
}

fn looks_generated(value: &str) -> bool {
    let capitals = value.chars().filter(char::is_ascii_uppercase).count();
    let is_mixed = capitals >= 3 && value.contains(|c: char| c.is_ascii_lowercase());
    value.len() >= 8
        && value.is_ascii()
        && (value.contains(|c: char| c.is_ascii_digit()) || is_mixed || value.len() >= 24)
}

fn is_like_base64(run: &str) -> bool {
    [char::is_ascii_uppercase, char::is_ascii_lowercase, char::is_ascii_digit]
        .iter()
        .all(|class| run.chars().any(|c| class(&c)))
}

/// The stretches of a line that could be base64. A key's line may stand behind a log's header or in quotation marks.
fn base64_runs(line: &str) -> impl Iterator<Item = &str> {
    line.trim().split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
}

fn is_line_of_key(line: &str) -> bool {
    base64_runs(line).nth(1).is_none()
        || base64_runs(line).any(|run| run.len() >= 60 && is_like_base64(run))
        || ["Proc-Type:", "DEK-Info:"].iter().any(|header| line.contains(header))
}

/// The last line of a key may be too short to look random.
fn may_end_key(line: &str) -> bool {
    !line.trim().contains(' ')
        || base64_runs(line).any(|run| run.ends_with('=') || run.len() >= 16 && is_like_base64(run))
}

/// The byte ranges of the secrets in `text`, in order and apart.
pub fn find(text: &str) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for rule in RULES.iter().filter(|rule| rule.pattern.is_match(text)) {
        let mut from = 0;
        while let Some(groups) = rule.pattern.captures_at(text, from) {
            let secret = groups.iter().flatten().last().expect("group 0 always matches");
            if (rule.confirms)(&groups, secret.as_str()) {
                found.push(secret.range());
                from = groups.get_match().end();
            } else {
                // The rejected value may begin the next assignment: "token: secret=…".
                let may_hide_one = secret.start() > groups.get_match().start() && secret.len() <= 256;
                from = if may_hide_one { secret.start() } else { secret.end() };
            }
        }
    }
    found.sort_by_key(|range| range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    found
}

/// `text` with each secret replaced by [`MASK`]. Line numbers stay as they were.
pub fn mask(text: &str) -> Cow<'_, str> {
    let secrets = find(text);
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for secret in secrets {
        masked.push_str(&text[copied..secret.start]);
        masked.push_str(MASK);
        masked.extend(text[secret.clone()].matches('\n'));
        copied = secret.end;
    }
    masked.push_str(&text[copied..]);
    Cow::Owned(masked)
}

/// Masks text that arrives a line at a time, where a private key spans several.
#[derive(Debug, Default)]
pub struct LineMasker {
    /// The lines so far of the private key that is open.
    key_lines: Option<usize>,
}

impl LineMasker {
    pub fn mask<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        mask(self.hide_key(line))
    }

    /// Hides only the body of a private key. This is fast, and leaves the rest to a later [`mask`] of single lines.
    pub fn hide_key<'a>(&mut self, line: &'a str) -> &'a str {
        if let Some(lines) = self.key_lines.take().filter(|_| !line.contains("-----END")) {
            if is_line_of_key(line) {
                self.key_lines = Some(lines + 1);
                return if line.trim().is_empty() { line } else { MASK };
            } else if lines > 0 && may_end_key(line) {
                return MASK;
            }
        }
        let begins =
            line.contains("-----BEGIN") && line.contains("PRIVATE KEY") && !line.contains("-----END");
        self.key_lines = begins.then_some(0);
        line
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn credentials_are_masked_and_their_surroundings_kept() {
        let key = |prefix: &str| format!("{prefix}{}", "Ab1".repeat(12));
        let cases = [
            ("login password={} failed", "hunter".to_owned()),
            ("DB_PASSWORD: {}", "hunter".into()),
            (r#"{"password": "{}", "user": "li"}"#, "two words".into()),
            (r#"body="{\"api_key\":\"{}\"}""#, "abcdefgh".into()),
            ("登录失败，密码：{}，请重试", "abc123".into()),
            ("postgres://app:{}@db/main", "p@ss".into()),
            ("Authorization: Bearer {}", key("")),
            ("Authorization: Basic {}", "dXNlcjpwYXNz".into()),
            ("mysql --password {} -h db", "hunter".into()),
            ("mysql -uroot -p{} shop", "hunter".into()),
            ("curl -s -u admin:{} https://example.com", "hunter".into()),
            ("ALTER USER li IDENTIFIED BY '{}';", "hunter".into()),
            (r#"<add key="Password" value="{}"/>"#, "hunter".into()),
            ("Cookie: {}", "lang=en; sid=abc".into()),
            ("GET /?next=a%26password%3D{} 200", "hunter".into()),
            ("password_confirmation={} sent", "hunter".into()),
            ("SECRET_KEY_BASE={}", "abc".into()),
            ("the password is {} for now", "hunter2".into()),
            ("数据库密码是{}，请保密", "abc123".into()),
            ("bad token: secret={}", "abc".into()),
            ("<password>{}</password>", "hunter".into()),
            ("密钥是{}。", key("sk-")),
            ("using {} now", key("ghp_")),
            ("using {} now", key("xoxb-")),
            ("using {} now", format!("AKIA{}", "A1".repeat(8))),
            ("using {} now", format!("{}.{}.{}", key("eyJ"), key(""), key(""))),
        ];
        for (line, secret) in cases {
            assert_eq!(mask(&line.replace("{}", &secret)), line.replace("{}", MASK));
        }
    }

    #[test]
    fn messages_and_code_about_credentials_are_left_alone() {
        for line in [
            "Access denied for user 'app' (using password: YES)",
            "SyntaxError: Unexpected token: '<'",
            "refresh token: expired",
            "the password is incorrect; pass=12 fail=3; mysql -u li -p shop",
            "max_tokens=4096 task-scheduler-worker-1234567890",
            "sudo: li : TTY=pts/0 ; PWD=/home/li ; USER=root",
            "let password = read_password(user);",
            "password: ${DB_PASSWORD}",
            "Basic authentication failed at http://host:8080/a@b",
        ] {
            assert_eq!(mask(line), line);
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
        fn ranges_are_ordered_and_lines_survive(text in r#"(password|token|密码|[=:："'\\ \n@]|://|sk-|[a-zA-Z0-9]{1,20}|错误){0,30}"#) {
            prop_assert!(find(&text).windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert_eq!(mask(&text).matches('\n').count(), text.matches('\n').count());
        }
    }
}
