//! The forms in which a secret stands on one line.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex::Regex;

use super::value::{Value, has_digit, is_stand_in, looks_chosen, looks_generated, looks_random};

/// Names whose value is a secret, whatever it looks like. Each of these and of the next has one of [`NAME_CUES`].
pub const PASSWORD: &str = concat!(
    r"(?i-u:pass(?:w(?:or)?d|phrase|code)|pwd|[_.-](?:pass|pw)|[_-]secret|\bpsk|requirepass|masterauth",
    r"|(?:api|access|secret|signing|encryption)[_-]?key|(?:api|access|auth|refresh|private)[_-]?token)",
    r"|[a-z](?:Pass|Secret)|密[码碼]|口令|[密秘私][钥鑰]",
);
/// Names that parsers and prose use too.
pub const TOKEN: &str = concat!(
    r"(?i-u:secret|token|credentials?|signature|cookie|sess(?:ion)?[_-]?id",
    r"|(?:api|access|private|secret|account|auth|app|master|shared|license)[ _-]?key)|令牌|授权码|验证码",
);
/// What stands between a name and its value, in any syntax and with Markdown's bold around either.
const ASSIGNED: &str = r#"(?:\\*["']|&quot;|%22|\\u0022)?(?:[\]】]|%5[Dd]|\*\*|（[^）\n]*）| \([a-z ]+\)| is|[是为])?[ \t]*(?:: ?&?[Ss]tr(?:ing)? ?=|=>|->|:=|={1,3}|[:：＝]|%3[ADad]|\\u003[Dd])(?:\*\* )?(?:[ \t]|　)*"#;
/// A name that ends in one of these holds a fact about a secret.
const FACTS: &str = "file path dir url uri endpoint name id arn ref type at time date ms expires expiry algorithm method \
    version policy count error exception";
/// A rejected value is searched again, as it may hold the next name. One longer than this would take too long.
const SEARCHED_AGAIN_BYTES: usize = 256;

enum Secret {
    /// The last group of the match, or else all of it.
    Inside(fn(&str) -> bool),
    /// The value that follows the match, which is given too.
    After(fn(&str, &Value) -> bool),
}
use Secret::{After, Inside};

struct Rule {
    pattern: Regex,
    secret: Secret,
}

/// Rules that can match only a text with one of `cues` in it, in any case. Most lines have none, and most jobs never
/// compile most rules.
struct Family {
    cues: &'static [&'static str],
    rules: LazyLock<Vec<Rule>>,
}

static SELF_EVIDENT: LazyLock<Vec<Rule>> = LazyLock::new(self_evident);
static FAMILIES: [Family; 4] = [
    Family { cues: &["@", "jdbc:oracle", "sqlplus", "expdp", "impdp"], rules: LazyLock::new(in_addresses) },
    Family { cues: &["authorization", "bearer", "basic", "cookie"], rules: LazyLock::new(in_headers) },
    Family {
        cues: &[" -p", " -a", " -w", " -u", "--user", " pass:", "net user", "echo ", "htpasswd"],
        rules: LazyLock::new(in_commands),
    },
    Family { cues: NAME_CUES, rules: LazyLock::new(named) },
];
#[rustfmt::skip]
const NAME_CUES: &[&str] = &[
    "pass", "pw", "psk", "secret", "token", "key", "auth", "credential", "signature", "cookie", "sess", "identified",
    "securestring", "sig", "sk", "密", "钥", "鑰", "口令", "令牌", "授权码", "验证码",
];

fn compiled<const N: usize>(rules: [(&str, Secret); N]) -> Vec<Rule> {
    // Word boundaries of ASCII keep the search on the regex engine's fast path.
    let compile = |pattern: &str| Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("a fixed pattern");
    rules.into_iter().map(|(pattern, secret)| Rule { pattern: compile(pattern), secret }).collect()
}

fn self_evident() -> Vec<Rule> {
    let prefixed = concat!(
        r"\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:LTAI|AKID|AKLT|AIza|GOCSPX-|ya29\.|AGE-SECRET-KEY-|pypi-AgE|hv[sb]\.|SG\.)[A-Za-z0-9_.-]{12,}",
        r"|(?:gh[pousr]|github_pat|hf|npm|gsk|glsa|whsec|shpat|dop_v1|dckr_pat|[sr]k_live|[sr]k_test)_[A-Za-z0-9_-]{20,}",
        r"|(?:glpat|glrt|xox[abeprs]|xapp|xai|pplx|sk)-[A-Za-z0-9_-]{10,}",
        r"|eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{2,})",
    );
    compiled([
        (
            r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:-?[^-])*-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|(?:(?:[ \t\r\n]|\\[rn])+[A-Za-z0-9+/=]{16,})*)",
            Inside(|_| true),
        ),
        // A line of a key's body, met without its first line.
        (r"(?mR)^[ \t]*([A-Za-z0-9+/]{60,76}={0,2})[ \t]*$", Inside(super::lines::is_like_base64)),
        (prefixed, Inside(|key| key.len() >= 16 && (has_digit(key) || key.contains(char::is_uppercase)))),
        // A password's hash.
        (r"\$(?:2[aby]|argon2id?|apr1|[156y])\$[A-Za-z0-9./$=,+]{16,}", Inside(|_| true)),
        (
            r"(?:hooks\.slack\.com/services/|discord\.com/api/webhooks/|/bot/v2/hook/|telegram\.org/bot)([A-Za-z0-9/:_-]{16,})",
            Inside(|_| true),
        ),
    ])
}

fn in_addresses() -> Vec<Rule> {
    compiled([
        (r#"://[^ \t\r\n/:"]*:([^ \t\r\n/"]+)@"#, Inside(|password| !is_stand_in(password))),
        // With a slash in it, a password must not begin like a port.
        (r#"://[A-Za-z0-9_.-]+:([0-9]*[A-Za-z][^ \t\r\n"@]*)@"#, Inside(|password| !is_stand_in(password))),
        (r"://([A-Za-z0-9_-]{16,})@", Inside(looks_random)),
        (r"(?:^|[ =\x22'])[A-Za-z0-9_]+:([!-.0-9;-~]+)@[a-z0-9.-]+:[0-9]", Inside(looks_chosen)),
        // Go's and Oracle's connection strings.
        (
            r"[A-Za-z0-9_]:([^ \t\r\n:]+)@(?:tcp|unix)\(|(?:jdbc:oracle:[a-z]+:|\b(?:sqlplus|expdp|impdp) (?:-[A-Za-z] )?)[A-Za-z0-9_]+/([^ \t\r\n@]+)",
            Inside(|password| !is_stand_in(password)),
        ),
    ])
}

fn in_headers() -> Vec<Rule> {
    compiled([
        (
            &format!(r#"(?i-u:authorization){ASSIGNED}\[?\\*["']?(?i-u:bearer|basic|token) +"#),
            After(|_, _| true),
        ),
        (r"\b(?i-u:bearer|basic)(?: +|%20)([A-Za-z0-9._~+/|:-]{8,}=*)", Inside(looks_generated)),
        (
            &format!(
                r#"(?i-u:authorization){ASSIGNED}\[?\\*["']?(?:[A-Za-z-]+ +)?([A-Za-z0-9._~+/|:-]{{8,}}=*)"#
            ),
            Inside(looks_generated),
        ),
        (
            r#"(?i-u:cookie)\\*["']?: *\[?\\*["']?([^ \t\r\n"'=]+=[^ \t\r\n"';]+(?:; ?[^ \t\r\n"'=]+=[^ \t\r\n"';]+)*)"#,
            Inside(|_| true),
        ),
    ])
}

fn in_commands() -> Vec<Rule> {
    // A program, any of its other arguments, and the flag that takes its password.
    let flags = [
        ("mysql[a-z]*|mariadb|7z", "-p"),
        ("sshpass|docker login|mongo[a-z]*|az login", "-p +"),
        ("redis-cli", "-a +"),
        ("sqlcmd|bcp|ipmitool|zip|unzip", "-P +"),
        ("ldap[a-z]+", "-w +"),
    ];
    // Rules that look far ahead stay apart. As alternatives, one would read on to the end of a line at each match of
    // another.
    let flags = flags.into_iter().flat_map(|(program, flag)| {
        compiled([(&format!(r"\b(?:{program})(?:\.exe)? (?:[^\r\n|;]*? )?{flag}"), After(|_, _| true))])
    });
    let others = compiled([
        (
            r#"\bcurl (?:[^\r\n|;]*? )?(?:-u|-U|--user)[ =]*["']?[^ \t\r\n:]+:["']?([^ \t\r\n"'/][^ \t\r\n"']*)"#,
            Inside(|value| !is_stand_in(value)),
        ),
        (
            r#"(?:-pass(?:in|out)? pass:|\bnet user [^ \t\r\n]+ |\bhtpasswd -c?b[A-Za-z]* [!-~]+ [!-~]+ | -U ?[A-Za-z0-9_]+%)([^ \t\r\n"'/][^ \t\r\n"']*)"#,
            Inside(|value| !is_stand_in(value)),
        ),
        (
            r#"\becho ["']?([^|\r\n]+?)["']? *\| *(?:sudo -S|chpasswd|passwd|docker login)"#,
            Inside(|value| !is_stand_in(value)),
        ),
    ]);
    flags.chain(others).collect()
}

fn named() -> Vec<Rule> {
    compiled([
        (
            &format!(
                r"(?:<|(?:key|name)=\x22)[A-Za-z0-9_:.-]*(?:{PASSWORD}|{TOKEN})\x22?(?: [^<>\r\n]*=[^<>\r\n]*)?>(?:<!\[CDATA\[([^\]\r\n]+)|([^<\r\n]+)</|([A-Za-z0-9][!-;=-~]*))"
            ),
            Inside(|value| !is_stand_in(value) && value.contains(char::is_alphanumeric)),
        ),
        (
            &format!(
                r#"(?:--[a-z-]*(?:pass(?:w(?:or)?d|phrase)?|token|secret|(?:api|access|secret)-?key)| -(?i-u:password|storepass|keypass))(?: +|", ?)|\b(?:requirepass|masterauth) +|\bENV [A-Z_]*(?:{PASSWORD}|{TOKEN}) +"#
            ),
            After(|_, value| !value.text.starts_with('-')),
        ),
        // SQL, PowerShell, setters, and pairs of a name and a value.
        (
            &format!(
                r#"(?i-u:identified (?:with [a-z0-9_]+ )?by |password(?: is |[ (])|SecureString (?:-String )?)|(?:\bauth=|BasicAuth|NetworkCredential)\([^,\r\n]+, ?|type="password"[^<>\r\n]* value=|(?:set|with|define\(|[Ss]etenv\(|put\(|setProperty\()["']?[A-Za-z_.]*(?:{PASSWORD}|{TOKEN})(?:\(|["'], ?)|(?:{PASSWORD}|{TOKEN})\\*["'],? *\\*"?(?i-u:value)\\*"? ?[=:] ?"#
            ),
            After(|_, value| value.is_quoted),
        ),
        (&format!("(?:{PASSWORD})(?:[0-9]|_?(?i-u:confirm(?:ation)?))?{ASSIGNED}"), After(is_password)),
        (&format!("(?:{TOKEN})(?i-u:_base)?{ASSIGNED}"), After(is_token)),
        // `PASSWORD_PROD`, `tokenValue`
        (
            &format!("(?:{PASSWORD}|{TOKEN})(?:s|[A-Z0-9_-][A-Za-z0-9_]*){ASSIGNED}"),
            After(|name, value| {
                let name = name.trim_end_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
                let is_plausible = value.text.contains(char::is_alphabetic) && looks_chosen(value.text);
                (is_plausible || looks_random(value.text))
                    && !FACTS.split(' ').any(|fact| name.ends_with(fact))
                    && !value.is_code_or_prose()
            }),
        ),
        (
            &format!(r"(?i-u:key(?:-data)?|auth|\bsig|\bsk){ASSIGNED}|(?:{TOKEN})(?: +| is |[是为] ?)"),
            After(|_, value| {
                let before = value.before.to_lowercase();
                let name = before.trim_end_matches(|c: char| !c.is_alphanumeric()).trim_end_matches("key");
                let kind = name.trim_end_matches(['_', '-', ' ', '.']);
                looks_random(value.text)
                    && !["public", "cache", "idempotency", "partition"]
                        .iter()
                        .any(|harmless| kind.ends_with(harmless))
            }),
        ),
        // `pass=12` is a count.
        (
            r#"\b(?i-u:pass|pw)"?(?:=|: ?)"#,
            After(|_, value| {
                value.text.len() >= 6
                    && (value.is_quoted || value.follows_bare_equals() || has_digit(value.text))
            }),
        ),
        // Among Chinese words, a Latin one stands out.
        (
            r"(?:密[码碼]|口令)[是为] ?",
            After(|_, value| value.is_quoted || value.text.len() >= 4 && value.text.is_ascii()),
        ),
        // In a sentence, only its form tells a password from the next word.
        (
            r#"(?i-u:passw(?:or)?d(?: for [!-~]+)?(?: is| was|(?: set| reset| changed)? to)?[ \t|,:]+)|(?:密[码碼]|口令)(?:[^ \t\r\n，。]{0,3}?[是为成])?[ ：:\[(（】]*"#,
            After(|_, value| {
                looks_chosen(value.text.split(|c: char| !c.is_ascii()).next().unwrap_or_default())
            }),
        ),
    ])
}

fn is_password(name: &str, value: &Value) -> bool {
    let is_folder = name == "PWD=" && value.text.starts_with('/');
    let is_other_word =
        ["NOPASSWD: ", "NOPASSWD:", "/passwd: ", "/passwd:"].iter().any(|end| value.before.ends_with(end));
    !is_folder && !is_other_word && !value.is_code_or_prose()
}

fn is_token(_: &str, value: &Value) -> bool {
    let is_plausible = value.follows_bare_equals()
        || (value.is_quoted || value.is_setting()) && value.text.len() >= 6
        || looks_generated(value.text)
        || looks_chosen(value.text);
    is_plausible && !value.is_code_or_prose()
}

/// The ranges of secrets, in no order.
pub fn find(text: &str) -> Vec<Range<usize>> {
    static CUES: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
        let cues = FAMILIES
            .iter()
            .enumerate()
            .flat_map(|(index, family)| family.cues.iter().map(move |cue| (cue, index)));
        let (cues, families): (Vec<&&str>, _) = cues.unzip();
        (
            AhoCorasick::builder().ascii_case_insensitive(true).build(cues).expect("a few short words"),
            families,
        )
    });
    let ((cues, family_of), mut is_cued) = (&*CUES, FAMILIES.each_ref().map(|_| false));
    cues.find_overlapping_iter(text).for_each(|cue| is_cued[family_of[cue.pattern().as_usize()]] = true);
    let cued = FAMILIES
        .iter()
        .zip(is_cued)
        .filter(|&(_, is_cued)| is_cued)
        .flat_map(|(family, _)| family.rules.iter());
    let mut found = Vec::new();
    for rule in SELF_EVIDENT.iter().chain(cued).filter(|rule| rule.pattern.is_match(text)) {
        let mut from = 0;
        while let Some((range, is_secret)) = rule.next(text, from) {
            let is_searched_again = !is_secret && range.start > from && range.len() <= SEARCHED_AGAIN_BYTES;
            from = if is_searched_again { range.start } else { range.end };
            found.extend(is_secret.then_some(range));
        }
    }
    found
}

impl Rule {
    /// The next candidate from `from` on, and whether it is a secret.
    fn next(&self, text: &str, from: usize) -> Option<(Range<usize>, bool)> {
        Some(match self.secret {
            Inside(confirms) => {
                let candidate = self.pattern.captures_at(text, from)?.iter().flatten().last()?;
                (candidate.range(), confirms(candidate.as_str()))
            }
            After(confirms) => {
                let name = self.pattern.find_at(text, from)?;
                match Value::at(text, name.end()) {
                    Some(value) if !is_stand_in(value.text) && confirms(name.as_str(), &value) => {
                        (value.with_further_words(), true)
                    }
                    value => (value.map_or(name.end()..name.end(), |value| value.range), false),
                }
            }
        })
    }
}
