//! Where results go, and what is never overwritten.

use super::{README, SHOUTED, shouting, translate};
use crate::support::Bench;

#[test]
fn nobody_s_work_is_overwritten() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", README);
    bench.write("a.local.md", "mine");
    bench.run(translate(&["a.md"])).fails().says("was not written by dsh-bench").says("--overwrite");
    assert!(sim.chats().is_empty() && bench.read("a.local.md") == "mine");

    bench.run(translate(&["a.md", "--overwrite"])).ok();
    bench.write("a.local.md", format!("{SHOUTED}corrected"));
    bench.run(translate(&["a.md"])).fails().says("was edited since");
    for out in ["a.md", "./a.md", "."] {
        bench.run(translate(&["a.md", "--out", out, "--overwrite"])).fails().says("never overwritten");
    }
    assert!(bench.read("a.md") == README && bench.read("a.local.md").ends_with("corrected"));
}

#[cfg(unix)]
#[test]
fn a_private_source_has_a_private_result() {
    use std::os::unix::fs::PermissionsExt;
    let sim = shouting();
    let bench = Bench::new(&sim);
    std::fs::set_permissions(bench.write("a.md", README), PermissionsExt::from_mode(0o600)).unwrap();
    bench.run(translate(&["a.md"])).ok();
    assert_eq!(bench.dir().join("a.local.md").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[cfg(unix)]
#[test]
fn a_link_to_the_source_is_the_source() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    std::os::unix::fs::symlink(bench.write("a.md", README), bench.dir().join("a.local.md")).unwrap();
    bench.run(translate(&["a.md", "--overwrite"])).fails().says("never overwritten");
}

#[test]
fn two_sources_with_one_name_do_not_collide() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("x/README.md", "One");
    bench.write("y/README.md", "Two");
    bench.run(translate(&["x/README.md", "y/README.md", "--out", "both"])).ok();
    assert_eq!([bench.read("both/x/README.md"), bench.read("both/y/README.md")], ["ONE", "TWO"]);
    bench.run(translate(&["x/README.md", "--out", "each"])).ok();
    bench.run(translate(&["y/README.md", "--out", "each"])).fails().says("is the result for x/README.md");
}

#[test]
fn a_site_comes_out_whole_and_results_are_not_taken_for_sources() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    let page = "<link href=../s.css><a href='../index.html#top'>Home</a><script src=a.js></script>";
    let others: [(&str, &[u8]); 4] =
        [("s.css", b"a{}"), ("img/a.png", b"\x89PNG\0"), ("robots.txt", b"Disallow: /"), ("empty.html", b"")];
    bench.write("index.html", "<h1 id=top>Welcome</h1>");
    bench.write("docs/a.html", page);
    bench.write("server.key", "private");
    others.iter().for_each(|(name, bytes)| drop(bench.write(name, bytes)));
    for _ in 0..2 {
        let receipt = bench.json(translate(&[".", "--out", "fr"]));
        assert_eq!((receipt["files"].as_array().unwrap().len(), receipt["copied"].as_u64()), (2, Some(4)));
        assert_eq!(receipt["skipped"][0]["file"], "server.key");
    }
    assert_eq!(bench.read("fr/docs/a.html"), page.replace("Home", "HOME"));
    assert!(
        others
            .iter()
            .all(|(name, bytes)| std::fs::read(bench.dir().join("fr").join(name)).unwrap() == *bytes)
    );

    bench.run(translate(&["docs"])).ok().prints("docs/a.html -> .local-out/docs/a.html");
    for _ in 0..2 {
        assert_eq!(bench.json(translate(&["docs/*.html"]))["files"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_dry_run_plans_and_touches_nothing() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", README);
    bench.write("b.md", README);
    let plan = bench.json(translate(&["a.md", "b.md", "--dry-run"]));
    assert_eq!(plan["files"][1]["status"], "planned");
    assert_eq!(plan["estimate"]["requests"], 5);
    assert!(plan["estimate"]["seconds"].is_null(), "the speed was not measured");
    assert!(sim.chats().is_empty() && !bench.dir().join("a.local.md").exists());
}

#[test]
fn one_bad_file_does_not_stop_the_others() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    bench.write("a.md", b"\0\x01\x02");
    bench.write("b.md", README);
    bench
        .run(translate(&["a.md", "b.md"]))
        .fails()
        .prints("a.md FAILED: a.md has bytes that are not text on line 1");
    assert_eq!(bench.read("b.local.md"), SHOUTED);
}

#[test]
fn bad_requests_are_refused_before_the_server_is_contacted() {
    let sim = shouting();
    let bench = Bench::new(&sim);
    std::fs::File::create(bench.write("huge.md", "")).unwrap().set_len(1 << 30).unwrap();
    bench.write("main.rs", "fn main() {}");
    bench.write(".env", "A=b");
    for (path, message) in [
        ("huge.md", "larger than 8 MiB"),
        ("main.rs", "--format text"),
        (".env", "deny list"),
        ("no.md", "does not exist"),
    ] {
        bench.run(translate(&[path])).fails().says(message);
    }
    bench.run(["transform", "a.md", "--task", "translate"]).exits(2).says("--to");
    assert!(sim.requests().is_empty());
}
