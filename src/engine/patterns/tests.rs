use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn mine<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Patterns {
    let mut miner = Miner::assigning();
    for (text, line) in lines.into_iter().zip(1..) {
        miner.push(text.as_ref(), Place { file: 0, line });
    }
    miner.finish()
}

/// The lines that `{}` gives with each of the `|`-separated values.
fn lines(form: &str, values: &str) -> Vec<String> {
    values.split('|').map(|value| form.replace("{}", value)).collect()
}

#[test]
fn variables_fold() {
    let cases = [
        (
            "{} INFO cache warmed",
            "2027-01-02T10:00:00Z|Sun Dec  4 04:51:08 2005|[02/Jan/2027:10:00:00 +0000]|3:04 PM",
        ),
        (
            "peer {} left",
            "10.0.0.1:80|fe80::c6b3:ab:467f|db.example.com|aa:bb:cc:dd:ee:ff|ada@example.org|a.example.fm|localhost:80|shop.museum:443",
        ),
        (
            "opened {} for reading",
            r"/var/a|C:\Users\ada\b|https://a.io/x?q=red&p=two|notes.txt|/数据/报表.xlsx",
        ),
        ("close, {} sent", "0 bytes|13833 bytes (13.5 KB)|2 MB"),
        ("request {} done", "7|deadbeef|0x1f|550e8400-e29b-41d4-a716-446655440000"),
        ("1\u{a0}WARN\u{a0}took {}", "3µs|4 ms"),
        ("队列“{}”已满", "甲|乙|丙丁"),
        ("link status {} checked", "1798884000|1798884061"),
        ("deleting {}", "blk_1|blk_1 blk_2 blk_-3"),
        ("login user={} ok", "ada|root|u17|"),
        (r#"{"msg":"saved","city":"{}"}"#, "Paris|New York|Rio de Janeiro"),
        ("Invalid user {} from 10.0.0.1", "ada|grace|default|deploy"),
        ("Failed password for {} from 10.0.0.1", "ada|grace|linus|root|mysql"),
        ("10:00:00 INFO [{}] job queued", "main|http-nio-8080-exec-3|IPC Server handler 4"),
        ("Jan  2 10:00:00 {} cron[7]: tick", "atlas|web01"),
        ("query returned {} rows", "17|200|404"),
        ("order {} shipped", "ORD-1234|ORD-9876"),
        (
            "verification code {} sent",
            &(1000..1100).map(|code| code.to_string()).collect::<Vec<_>>().join("|"),
        ),
        ("panel: setVisible({})", "true|false"),
        (
            r#"1.2.3.4 - - [02/Jan/2027] "GET /a HTTP/1.1" 200 {}"#,
            r#"404 "-" "curl/8.1"|9 "-" "Mozilla/5.0 (X11; Linux)""#,
        ),
        ("E0102 10:00:0{} 1 main.go:12] sync failed", "1.5|2.7"),
        ("[错误] 用户{}登录失败", "张三|王小明|ada|1001"),
        ("[信息] 用户：{}，耗时12毫秒", "张三|李四"),
        ("[信息] {}提交了审批单7", "张三|王小明|李四"),
        ("[警告] 商品【{}】库存不足，收货人：赵敏", "苹果手机|笔记本电脑|蓝牙耳机"),
        ("GET {} done", "/a|/wiki/Go_(game)|/a;jsessionid=ABC|http://10.0.0.1:80/login?next=home"),
        (r#"{} [02/Jan/2027:10:00:00] "GET /a HTTP/1.1" 200 9 "-" "Uptime Robot""#, "::1 - ada|10.0.0.1 - -"),
        ("10:00:00 INFO {} c.e.shop.Jobs : tick", "423 --- [   main]|17 --- [Thread-4]"),
        ("Jan  2 10:00:00 atlas sshd[{}]: Accepted password", "203|7"),
        ("session {} expired", "a1b2c3|qYzTbRkPwXa"),
        ("msg=paid {}", "service=search plan=pro|service=envoy plan=basic|service=nginx plan=gold"),
        (r#"vacuum of table "{}": done"#, "orders|carts|invoices"),
        ("Out of memory: killed process 7 ({})", "java|chrome|mysqld|node|ruby"),
        (
            "upgrade started by {} today",
            &('k'..='z')
                .fold("deploy|ninja-build".to_string(), |names, letter| format!("{names}|{letter}ora")),
        ),
        ("Compiling {} v1.0", "serde|tokio|libc|rand|regex|syn|quote|itoa|log"),
        (r#"msg="volume \"{}\" detached""#, "alpha|beta|gamma"),
        (r#"{"stack":"a.Boom: x{}"}"#, r"\n\tat a.B.c(B.java:1)|\n\tat x.Y.z(Y.java:2)\n\t... 3 more"),
    ];
    for (form, values) in cases {
        let found = mine(lines(form, values)).patterns;
        assert_eq!(found.len(), 1, "{found:#?}");
    }
}

#[test]
fn events_stay_apart() {
    let cases = [
        ("10:00:00 {} [worker-1] disk check", "TRACE|DEBUG|INFO|NOTICE|WARN|ERROR|FATAL|SEVERE|CRITICAL"),
        ("10:00:00.1 17 17 {} Tag: battery state", "V|D|I|W|E"),
        ("{}0102 10:00:00.1 1 main.go:12] sync", "I|W|E"),
        (r#"{"level":{},"msg":"tick"}"#, "30|40|50"),
        (r#"1.2.3.4 - - [02/Jan/2027] "GET /a HTTP/1.1" {} 512"#, "200|301|404|500|502"),
        ("10:00:00 | {} | 1.2ms | GET /a", "200|500"),
        ("request 17 finished {}", "200|500"),
        ("call done statusCode={}", "0|7|14"),
        ("process exited with {}", "0|1|137"),
        ("open /a failed: {}", "ENOENT|EACCES|EPERM|EMFILE|ENOSPC|EIO|EBUSY|EISDIR|EEXIST|EROFS"),
        ("{}: statement failed", "ORA-00942|ORA-01017|TS2304|E1001"),
        ("install failed [HRESULT = {}]", "0x80070005|0x80004005"),
        ("caught {} in handler", "IOException|S3Exception|Http2Error|a.v2.TimeoutException"),
        (
            "database connection was {}",
            "refused|reset|closed|lost|opened|established|dropped|throttled|ok|idle",
        ),
        ("Cannot connect to {} at 10.0.0.1", "redis|postgres|kafka|mysql|mongodb|smtp"),
        ("unable to {} the widget", "frob|twiddle|munge|zap|grok"),
        ("user {} from 10.0.0.1", "ada|grace|login|logout|disconnected"),
        ("card payment failed: {}", "fraud|limit|cvv|stolen"),
        ("billing call failed ({})", "404|503"),
        ("smtp reply {}", "250|421|550"),
        ("card payment declined ({})", "fraud|limit|cvv|stolen"),
        ("[错误] 支付失败（{}）", "风控拦截|银行维护|卡号有误"),
        ("{}: neighbor 10.0.0.1 Down", "%BGP-5-ADJCHANGE|%OSPF-5-ADJCHG"),
        ("lease of {} address 7", "IPv4|IPv6"),
        (r#"{"ts":1,"what":"{}"}"#, "heartbeat|rollover"),
        ("job 7 moved to={}", "idle|draining|failed"),
        ("unit failed with result '{}'", "exit-code|signal|core-dump|watchdog"),
        (r#"{"log":"\u001b[31m{}\u001b[0m tick"}"#, "INFO|ERROR"),
        ("1798884000 - {} [17] tick", "INFO|ERROR"),
        ("dial failed reason={}", "dns|tls|quota|backlog"),
        ("event={} id=7", "oauth2_login|oauth2_logout|user.login|user.logout"),
        (r#"{"ts":1,"msg":"probe","n":2,"healthy":{}}"#, "true|false"),
        (r#"{"msg":"{}"}"#, r"\u8fde\u63a5\u5931\u8d25|\u8fde\u63a5\u6210\u529f|first\nreason|other\nreason"),
        ("调用接口失败，状态码：{}", "403|500"),
        ("{} check 7", "✓|✗"),
        ("check {}.....0", "parity|voltage"),
        ("setting {} is unused", "shop.order.id|shop.cart.id"),
        ("用户 {}", "登录|注销|下单"),
        ("用户{}", "张三登录成功|张三登录失败|余额不足|金额不足"),
        ("读取文件/数据/报表.xlsx{}", "完成|失败"),
        (&format!("{}{{}}", "x1 ".repeat(9000)), "succeeded|failed"),
    ];
    for (form, values) in cases {
        let found = mine(lines(form, values)).patterns;
        let merged: Vec<_> = found.iter().filter(|pattern| pattern.count > 1).collect();
        let names_may_fold = usize::from(values.starts_with("ada"));
        assert_eq!(merged.len(), names_may_fold, "{merged:#?}");
        assert!(merged.iter().all(|pattern| pattern.count == 2), "{merged:#?}");
    }
}

#[test]
fn a_word_that_varies_before_many_messages_is_a_column() {
    let messages = ["disk checked", "backup done", "cache warmed", "clock set"];
    let patterns = |count: usize, names: &str| {
        let log =
            messages[..count].iter().flat_map(|message| lines(&format!("10:00 {{}} INFO {message}"), names));
        mine(log).patterns.len()
    };
    assert_eq!(patterns(4, "web01|atlas"), 4);
    assert_eq!(patterns(4, "hera|zeus|atlas"), 4);
    assert_eq!(patterns(2, "web01|atlas"), 4);
    assert_eq!(patterns(4, "inbound|outbound"), 8);
}

#[test]
fn a_template_has_no_control_characters() {
    let found = mine([r#"{"msg":"ring\u0007 twice\u009b"}"#]);
    assert_eq!(found.patterns[0].template, r#"{"msg":"ring twice "}"#);
}

#[test]
fn a_template_keeps_the_punctuation_and_an_example_the_line() {
    let found = mine([
        "boot",
        "Jan 2 10:00:00 atlas sshd[7]:  bye 10.0.0.1",
        "Jan 3 11:00:00 zeus sshd[8]: bye 10.0.0.2",
    ]);
    assert_eq!(found.assignments, [1, 0, 0]);
    assert_eq!(found.patterns[0].template, "<*> sshd[<*>]: bye <*>");
    assert_eq!(found.patterns[0].example, "Jan 2 10:00:00 atlas sshd[7]:  bye 10.0.0.1");
    assert_eq!(found.patterns[0].place.line, 2);
}

#[test]
fn a_stack_trace_belongs_to_the_line_that_began_it() {
    let traces = [
        "10:00 ERROR failed\njava.io.IOException: closed\n\tat a.B.c(B.java:1)\nCaused by: a.Boom: x\n\t... 3 more",
        "10:00 ERROR failed\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\n    g()\nKeyError: 'k'\n\n\
         During handling of the above exception, another exception occurred:\n\n\
         Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n    h()\napp.Gone: 7",
        "panic: nil map\n\ngoroutine 1 [running]:\nmain.(*S).run(0x1)\n\t/a/main.go:9 +0x1d\ncreated by main.main\nexit status 2",
        "fail: App.Orders[0]\n      Saving failed\n      System.TimeoutException: slow\n         at App.Save() in C:\\a.cs:line 4",
        "10:00 ERROR failed\n\na.SqlException: duplicate\n  Detail: key exists\n\tat a.B.c(B.java:1)",
        "10:00 ERROR failed\na.DaoException: \n### Error querying database.\n### SQL: select 1\n\tat a.B.c(B.java:1)",
        "10:00 错误 保存失败\nSystem.IO.IOException: 磁盘已满\n   在 App.Save(String path)",
        "Error: no file\n    at open (node:fs:1:3) {\n  code: 'ENOENT'\n}",
        "TypeError: x is not a function\n    at run (/a/b.js:1:2)\n    at /a/c.js:3:4",
        "thread 'main' panicked at src/a.rs:1:2\nstack backtrace:\n   0: a::b\n             at ./src/a.rs:1:2",
        "Jan 2 10:00:00 h app[1]: failed\nJan 2 10:00:00 h app[1]: \tat a.B.c(B.java:1)",
    ];
    for trace in traces {
        let found = mine(format!("{trace}\n10:01 INFO next\n{trace}").lines()).patterns;
        let counts: Vec<_> = found.iter().map(|pattern| (pattern.entries, pattern.count)).collect();
        assert_eq!(counts, [(2, 2 * trace.lines().count() as u64), (1, 1)], "{found:#?}");
    }
}

#[test]
fn a_trace_is_told_apart_by_its_exceptions_and_not_by_its_frames() {
    let entry = |root: &str, frames: &str| {
        format!("10:00 ERROR failed\na.WrapException\n{frames}Caused by: {root}\n")
    };
    let (one, two) = ("\tat a.B.c(B.java:1)\n", "\tat x.Y.z(Y.java:2)\n\tat q.R.s(R.java:3)\n");
    let log = entry("a.DiskError", one) + &entry("a.DiskError", two) + &entry("a.NetError", one);
    let found = mine(log.lines()).patterns;
    assert_eq!(found.iter().map(|pattern| pattern.entries).collect::<Vec<_>>(), [2, 1]);
    assert_eq!(found[1].template, "<*> ERROR failed ⏎ a.WrapException ⏎ Caused by: a.NetError");
}

#[test]
fn lines_that_only_resemble_a_trace_stand_alone() {
    let log = [
        "10:00 ERROR failed",
        "TypeError: a",
        "RangeError: b",
        "   Compiling x",
        "Caused by: y",
        "10:00 INFO tick",
    ];
    assert_eq!(mine(log).patterns.len(), log.len());
    assert_eq!(mine(["10:00 INFO tick", "TypeError: a", "    at f (a.js:1:2)"]).assignments, [1, 0, 0]);

    assert_eq!(
        mine(["10:00 ERROR failed", "", "TypeError: a", "", "tick", ""]).assignments,
        [1, 0, 2, 0, 3, 0]
    );

    let mut filtered = Miner::default();
    filtered.push("10:00 ERROR failed", Place { file: 0, line: 1 });
    filtered.push("\tat a.B.c(B.java:1)", Place { file: 0, line: 90 });
    assert_eq!(filtered.finish().patterns.len(), 2);
}

#[test]
fn a_log_without_patterns_overflows_and_keeps_its_rare_error_and_its_sum() {
    let word =
        |number: usize| format!("{number:05}").bytes().map(|digit| (digit + 56) as char).collect::<String>();
    let noise = |n| format!("{} {} {}", word(n), word(n + 1), word(n + 2));
    let error = ["FATAL disk failure".to_string()];
    let found = mine((0..30_000).map(noise).chain(error).chain((30_000..45_000).map(noise)));
    assert!(found.patterns.len() <= MAX_PATTERNS && found.patterns[0].overflow);
    assert_eq!(found.lines, 45_001);
    assert_eq!(found.patterns[found.assignments[30_000] as usize].template, "FATAL disk failure");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_line_is_counted_once_where_it_is_assigned(log in prop::collection::vec(
        r#"(\PC|[ -~]|[ \t:=/"\[\]\\}]|用户|张三|，|错误|é|user|ERROR|code|200|GET|\tat a\(|Caused by: |TypeError|Traceback \(most recent call last\)|E0102 10:|\\u|\\n\\tat |提交|【|_\(){0,14}"#,
        0..30,
    )) {
        let found = mine(&log);
        prop_assert_eq!(found.assignments.len(), log.len());
        for (index, pattern) in (0..).zip(&found.patterns) {
            prop_assert_eq!(found.assignments.iter().filter(|&&assigned| assigned == index).count() as u64, pattern.count);
            prop_assert_eq!(&log[pattern.place.line as usize - 1], &pattern.example);
        }
    }
}
