#!/usr/bin/env bash
# Writes reports/delegation-vs-table.md: classification against TokenSavior's `table` strategy, on one messy log.
#
#   versus-table.sh [ENDPOINT MODEL]    without arguments, starts Ollama with SmolLM2 1.7B
#
# The two sides get LIMIT seconds together (480). VERSUS_TABLE names the example, if it is built already.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"
[[ $# == 0 || $# == 2 ]] || usage
cd "$scripts/.."

if [[ -z ${VERSUS_TABLE:-} ]]; then
  cargo build --quiet --example versus_table
  VERSUS_TABLE=${CARGO_TARGET_DIR:-target}/debug/examples/versus_table
fi
endpoint=${1:-} model=${2:-smol:1.7B}
if [[ -z $endpoint ]]; then
  port=$(free_port)
  scripts/backend.sh ollama 1.7B "$port" >"$cache/versus-table.log" 2>&1 &
  server=$!
  trap 'kill "$server"' EXIT
  await_port "$port" "$server" || die "Ollama did not start: see $cache/versus-table.log"
  endpoint=http://127.0.0.1:$port
fi

results=$("$VERSUS_TABLE" "$endpoint" "$model" "${LIMIT:-480}")
mkdir -p reports
tee reports/delegation-vs-table.md <<REPORT
# Classification against the \`table\` strategy

Made by \`scripts/versus-table.sh\` with \`$model\` on $(getconf _NPROCESSORS_ONLN) cores, in one run of each side.

Both sides get the same task and no labels. dsh-bench runs uncalibrated, so the model names each pattern itself.
\`table\` is dsh-bench's rendering of TokenSavior's strategy, at the plugin's default of 120 lines a chunk. The lines
come from \`corpora/logs/web.tsv\`, which is model-written and model-labelled, with repeats and time stamps added.

A row is scored as the cause that its label names, or else as the cause of its example line, so a cause can count as
found under a poor label. The sum of the rows shows counting errors alone. The count error by cause adds up each
cause's distance from its true count, so it also holds the lines under a wrong label; giving no answer scores 115.
It does not mind a split cause, so one row for each pattern would score 0. Judge the grouping by the number of rows and
by the lines in their cause's largest row, and the labels by reading them. Causes that dsh-bench names in its last
row, past the limit on rows, count as rows here.

$results
REPORT
