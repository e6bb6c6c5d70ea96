//! Who gets in, and what is kept of a request.

use std::io::{Read, Write};
use std::net::TcpStream;

use dsh_bench::serve::proxy::{Options, Proxy};
use dsh_bench::store::Home;
use serde_json::json;

use super::{Served, plain, task};
use crate::sim::{Flavour, Sim};
use crate::support::Bench;
use crate::trim::conversation::tool;

#[tokio::test]
async fn foreign_pages_and_host_names_are_refused() {
    let sim = Sim::llama().start();
    let proxy = Served::before(&sim);
    for (header, value, status) in [
        ("origin", "https://example.com", 403),
        ("origin", "null", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("host", "example.com", 403),
        ("host", "127.0.0.1.example.com", 403),
        ("origin", &proxy.url, 200),
        ("host", "localhost:8787", 200),
    ] {
        let response = proxy.posting(task().json()).header(header, value).send().await.unwrap();
        assert_eq!(response.status(), status, "{header}: {value}");
    }
    assert_eq!(sim.chats().len(), 2);
}

#[tokio::test]
async fn other_machines_need_a_token_and_a_token_is_checked() {
    let sim = Sim::llama().start();
    Bench::new(&sim).run(["serve", "--listen", "0.0.0.0:0"]).fails().says("--token");
    let proxy = Served::start(Bench::new(&sim), &["--token", "sesame"]);
    let post = || proxy.posting(task().json());
    for (request, status) in [
        (post(), 401),
        (post().bearer_auth("local"), 401),
        (post().bearer_auth("sesame"), 200),
        (post().basic_auth("me", Some("sesame")), 200),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    assert!(sim.requests().iter().all(|request| !request.headers.contains_key("authorization")));
}

#[test]
fn the_proxy_is_not_its_own_backend() {
    let bench = Bench::offline();
    bench
        .run(["serve", "--listen", bench.endpoint().trim_start_matches("http://")])
        .fails()
        .says("can't both be");

    let proxy = Proxy::new(Home::at(bench.home()), Options::default(), |_| ()).unwrap();
    let refusal = proxy.check_address(([127, 0, 0, 1], 8080).into()).unwrap_err();
    assert!(refusal.to_string().contains("would find itself"));
}

#[test]
fn a_huge_body_is_refused_at_once_and_a_client_that_sends_it_all_hears_so() {
    let proxy = Served::start(Bench::offline(), &[]);
    for sent in [0, 40_000_000] {
        let mut socket = TcpStream::connect(proxy.url.strip_prefix("http://").unwrap()).unwrap();
        let head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n";
        write!(socket, "{head}Content-Length: 40000000\r\n\r\n{}", " ".repeat(sent)).unwrap();
        let mut status = [0; 12];
        socket.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 413");
    }
}

#[tokio::test]
async fn a_body_as_windows_tools_write_it_is_read() {
    let sim = Sim::llama().start();
    let body = format!("\u{feff}{}", plain("Hi").with("max_tokens", 100.0).json());
    assert_eq!(Served::before(&sim).posting(body).send().await.unwrap().status(), 200);
    assert_eq!(sim.chats()[0].body["max_tokens"], 100);
}

#[tokio::test]
async fn captures_are_off_by_default_private_keyless_and_bounded() {
    let sim = Sim::llama().native(1 << 20).window(1 << 20).api_key("backend-key").start();
    let proxy = Served::start(Bench::new(&sim), &["--api-key", "backend-key"]);
    let folder = proxy.bench.home().join("captures");
    assert_eq!(proxy.ask(&task()).await.finish, "stop");
    assert!(!folder.exists());

    proxy.bench.config("[proxy]\ncapture = true\ncapture_megabytes = 1");
    for turn in 0..4 {
        let request = plain(&format!("Turn {turn}. {}", "word ".repeat(40_000))).with("stream", true);
        proxy.posting(request.json()).bearer_auth("client-key").send().await.unwrap().text().await.unwrap();
    }
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    assert_eq!(files.len(), 2);
    let newest = proxy.bench.read(&files[1]);
    assert!(newest.contains("Turn 3.") && !newest.contains("-key"));
    #[cfg(unix)]
    for path in [&folder, &files[1]] {
        assert_eq!(
            std::os::unix::fs::PermissionsExt::mode(&path.metadata().unwrap().permissions()) & 0o077,
            0
        );
    }
}

#[tokio::test]
async fn half_an_emoji_or_half_a_call_in_the_history_stops_nothing() {
    let request = task()
        .with_tool(tool("mcp__HALF", &[], &[]))
        .step("write", json!({"content": "a INNER"}), "b HALF")
        .step("write", json!("CUT"), "Error");
    let body = request.json().replace("HALF", r"\ud83d").replace("INNER", r"\\ude00");
    let body = body.replace(r#"\"CUT\""#, r#"{\"content\": \"c"#);
    for flavour in [Flavour::Llama, Flavour::Ollama] {
        let sim = Sim::of(flavour).start();
        let proxy = Served::start(Bench::new(&sim), &["--capture"]);
        assert_eq!(proxy.posting(body.clone()).send().await.unwrap().status(), 200);
        assert_eq!(sim.chats()[0].messages[4].content, "b \u{fffd}");
        proxy.bench.write("request.json", &body);
        proxy.bench.run(["trim", "request.json"]).ok().prints("b \u{fffd}");
        proxy.bench.run(["verify", "request.json", "--no-timing"]).ok();
    }
}
