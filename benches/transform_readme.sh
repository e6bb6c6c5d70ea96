#!/usr/bin/env bash
# Translate a dependency's README twice with a real model, and print the figures for reports/transform.md.
# Usage: benches/transform_readme.sh ENDPOINT [MODEL] [CRATE]
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh
[[ $# -ge 1 ]] || usage
endpoint=$1 model=${2:-smol:1.7B} crate=${3:-num-bigint}
binary=$(realpath "${DSH_BENCH:-target/release/dsh-bench}")

manifest=$(cargo metadata --format-version 1 --locked | grep -o "\"[^\"]*/$crate-[0-9][^\"/]*/Cargo.toml" | sed -n '1s/"//p')
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cp "$(dirname "$manifest")/README.md" "$work"
cd "$work"

TIMEFORMAT='our own share: %P%% (%U s user and %S s system, of %R s)'
for run in first second; do
  echo "== $run run"
  time "$binary" transform README.md --task translate --to French --endpoint "$endpoint" --model "$model" \
    --home home >receipt
  cat receipt
  echo "receipt: $(wc -c <receipt) bytes"
done
echo "== tokens"
cat home/stats.json
echo "== changes"
diff README.md README.local.md || true
