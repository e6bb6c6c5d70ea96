#!/usr/bin/env bash
# Compares the memory that `launch` predicts with llama-server's peak resident memory. Linux, without a GPU.
#
#   memory.sh DSH_BENCH SIZE...  for example: target/release/dsh-bench 135M 360M
#
# The peak is read after a prompt of more than one batch. Fails if a prediction is off by over 15%.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"
[[ $# -ge 2 ]] || usage

binary=$1
DSH_BENCH_HOME=$(mktemp -d)
LLAMA_SERVER_BIN=$("$scripts/backend.sh" which llama-server)
export DSH_BENCH_HOME LLAMA_SERVER_BIN
trap '"$binary" stop >/dev/null; rm -r "$DSH_BENCH_HOME"' EXIT

number() { sed -n "s/^ *\"$1\": \([0-9]*\).*/\1/p" <<<"$launched"; }

echo '| model | context | file, MiB | predicted, MiB | measured, MiB | error |'
echo '|---|---|---|---|---|---|'
status=0
for size in "${@:2}"; do
  for context in 2048 8192; do
    endpoint=http://127.0.0.1:${PORT:-$(free_port)}
    launched=$("$binary" launch "$("$scripts/backend.sh" gguf "$size")" --context $context --endpoint "$endpoint" --json)
    curl --fail --silent --show-error --output /dev/null "$endpoint/completion" \
      --data "{\"prompt\": [$(seq --separator , 1000 1519)], \"n_predict\": 4}"
    awk -v row="| SmolLM2-$size | $context" -v file="$(number weightsBytes)" -v predicted="$(number neededBytes)" '
      /^VmHWM/ {
        error = 100 * (predicted / 1024 / $2 - 1)
        printf "%s | %.0f | %.0f | %.0f | %+.1f%% |\n", row, file / 2^20, predicted / 2^20, $2 / 1024, error
        exit (error > 15 || error < -15)
      }' "/proc/$(number pid)/status" || status=1
    "$binary" stop >/dev/null
  done
done
exit $status
