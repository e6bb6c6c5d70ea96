//! What all commands share: paths, settings, help and completions.

use crate::support::Bench;

#[test]
fn a_tilde_that_the_shell_left_is_the_users_folder() {
    let bench = Bench::offline();
    bench.write(bench.user_home().join("logs/app.log"), "ERROR disk full\n");
    assert_eq!(bench.json(["patterns", "~/logs/app.log"])["lines"], 1);

    bench.write(bench.user_home().join("bench/config.toml"), "modle = 'a'");
    bench.run(["--home=~/bench", "route"]).fails().says("modle");
}

#[test]
fn every_command_has_help_and_is_completed_in_every_shell() {
    let bench = Bench::offline();
    let help = bench.run(["--help"]).ok().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|word| !["", "help"].contains(word))
        .collect();
    assert!(commands.len() > 20, "{help}");
    for command in &commands {
        bench.run([command, "--help"]).ok().prints(&format!("Usage: dsh-bench {command}"));
    }
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = bench.run(["completions", shell]).ok().stdout;
        assert!(commands.iter().all(|command| script.contains(command)), "{shell}");
    }
}

#[test]
fn a_huge_settings_file_is_refused_unparsed() {
    let bench = Bench::offline();
    bench.config(&format!("model = [{}]", "1,".repeat(1 << 20)));
    bench.run(["route"]).fails().says("larger than 2 MiB");
}
