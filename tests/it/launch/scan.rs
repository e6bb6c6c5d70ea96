use serde_json::json;

use super::{gguf, small_model};
use crate::support::Bench;

#[test]
fn shards_are_one_model_and_projectors_none() {
    let bench = Bench::offline();
    let models = bench.user_home().join("models");
    let first = small_model(&bench, models.join("org/repo/大-00001-of-00002.gguf"));
    bench.write(models.join("org/repo/大-00002-of-00002.gguf"), vec![0; 5000]);
    small_model(&bench, bench.user_home().join("Downloads/small.GGUF"));
    small_model(&bench, models.join("a-MMPROJ-f16.gguf"));
    bench.write(models.join("eyes.gguf"), gguf("clip", 1, 77));

    let scan = bench.json(["scan"]);
    let [large, small] = &scan["models"].as_array().unwrap()[..] else { panic!("{scan}") };
    assert_eq!((&large["name"], &large["shards"], &large["path"]), (&json!("大"), &json!(2), &json!(first)));
    assert_eq!(large["sizeBytes"], small["sizeBytes"].as_u64().unwrap() + 5000);
    assert_eq!((&small["nativeContext"], &small["fit"]["context"]), (&json!(8192), &json!(8192)));
    assert_eq!(scan["unreadable"], json!([]));
    assert_eq!(bench.json(["scan", "\"~/Downloads\""])["models"][0]["name"], "small");
}

#[test]
fn broken_files_are_named_and_the_rest_is_listed() {
    let bench = Bench::offline();
    small_model(&bench, "good.gguf");
    small_model(&bench, "half-00001-of-00002.gguf");
    bench.write("cut.gguf", &gguf("llama", 1, 8192)[..60]);
    bench.write("blank.gguf", [&b"GGUF\x03"[..], &[0; 4000]].concat());
    bench.write("page.gguf", "<html>403</html>");
    let output = bench.run(["scan", "."]).ok().prints("good");
    output
        .prints("half-00002-of-00002.gguf is missing")
        .prints("cut short")
        .prints("names no architecture")
        .prints("page.gguf: not a GGUF file");
    bench.run(["scan", "nowhere"]).fails().says("nowhere does not exist");
}

#[test]
fn a_small_file_with_a_huge_cache_is_risky_and_a_smaller_context_is_proposed() {
    let bench = Bench::offline();
    bench.write("long.gguf", gguf("llama", 4, 1 << 30));
    let fit = &bench.json(["scan", ".", "--context", "1073741824"])["models"][0]["fit"];
    assert_eq!((&fit["grade"], &fit["kvCacheBytes"]), (&json!("risky"), &json!(16u64 << 40)));
    let proposed = &bench.json(["scan", "."])["models"][0]["fit"];
    assert_eq!(proposed["grade"], "ok");
    assert!((4096..1 << 30).contains(&proposed["context"].as_u64().unwrap()));
}
