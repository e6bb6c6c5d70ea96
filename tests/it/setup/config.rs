use crate::launch::small_model;
use crate::support::Bench;

#[test]
fn each_mistake_is_named_with_its_correction() {
    let bench = Bench::offline();
    for (config, line, hint) in [
        ("modle = 'x'", 1, "did you mean `model`?"),
        ("keepAlive = '5m'", 1, "did you mean `keep_alive`?"),
        ("\n[Proxi]", 2, "did you mean `proxy`?"),
        ("[guard]\nallow_root = []", 2, "did you mean `allow_roots`?"),
        ("[trim]\npreset = 'Plus'", 2, "did you mean `plus`?"),
        ("[trim]\ndrop_blocks = [{form = 'a'}]", 2, "did you mean `from`?"),
        ("[[guard.fallback]]\nendpiont = 'x'", 2, "did you mean `endpoint`?"),
        ("[guard.task_models]\ntranslat = 'x'", 1, "did you mean `translate`?"),
        ("[launch.commands.own]\ncomand = []", 2, "did you mean `command`?"),
        ("[trim]\nmodel = 'x'", 2, "`model` belongs at the top"),
        ("listen = '127.0.0.1:1'", 1, "`listen` belongs under [proxy]"),
        ("colour = 'red'", 1, "lists the settings"),
        ("model = “通义”", 1, "U+201C"),
        ("[launch]\r\nmodel_dirs = [\"D:\\models\"]", 2, "single quotes"),
    ] {
        bench.config(config);
        bench.run(["scan", "."]).fails().says(&format!("line {line}:")).says(hint);
    }
    bench.config("[launch]\nmodel_dirs = [\"D:\\temp\"]");
    bench.run(["scan"]).fails().says(r#""D:\temp" was read as an escape"#).says("single quotes");
}

#[test]
fn the_file_reads_the_same_however_an_editor_saved_it() {
    let bench = Bench::offline();
    small_model(&bench, "本地模型/tiny.gguf");
    let text = "# 我的配置文件\r\n[launch]\r\nmodel_dirs = ['本地模型']\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), marked.as_bytes(), &utf16, &encoding_rs::GBK.encode(text).0] {
        bench.write(bench.home().join("config.toml"), bytes);
        assert_eq!(bench.json(["scan"])["models"][0]["name"], "tiny");
    }
}
