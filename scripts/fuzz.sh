#!/usr/bin/env bash
# Fuzzes parsers with libFuzzer, on stable Rust with a C++ compiler. Fails if an input breaks a check.
#
#   fuzz.sh SECONDS [PARSER...]   the time for each; a parser is a folder of fuzz/seeds, by default all
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

[[ ${1:-} =~ ^[0-9]+$ ]] || usage
seconds=$1 parsers=("${@:2}")
[[ $# -gt 1 ]] || mapfile -t parsers < <(ls fuzz/seeds)

export CARGO_PROFILE_DEV_OPT_LEVEL=1 RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module
  -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters
  -Cllvm-args=-sanitizer-coverage-pc-table -Cllvm-args=-sanitizer-coverage-trace-compares"
# Naming the target keeps these flags away from build scripts.
host=$(rustc --print host-tuple)
cargo build --locked --example fuzz --target "$host" --target-dir target/fuzz
fuzzer=target/fuzz/$host/debug/examples/fuzz

failed=0
for parser in "${parsers[@]}"; do
  corpus=$cache/fuzz/$parser
  mkdir -p "$corpus"
  FUZZ_PARSER=$parser "$fuzzer" "$corpus" "fuzz/seeds/$parser" -max_total_time="$seconds" -max_len=4096 \
    -timeout=10 -rss_limit_mb=1024 -artifact_prefix="$corpus-" 2>"$corpus.log" || failed=1
  note "$parser: $(tail -2 "$corpus.log" | grep -E '^Done|written to') ($corpus.log)"
done
exit "$failed"
