#!/usr/bin/env bash
# Times the short commands as whole processes, and `patterns` and `delegate` on a large log. Needs hyperfine and GNU time.
#
#   processes.sh BINARY REQUEST_FILE LOG_FILE ENDPOINT MODEL    LOG_FILE is repeated to 1 GB
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/../scripts/common.sh"
[[ $# == 5 ]] || usage
binary=$1 request=$2 log=$3 endpoint=$4 model=$5
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export DSH_BENCH_HOME=$work/home

printf '{"hook_event_name":"PostToolUse","tool_name":"read","tool_input":{},"tool_response":"%050000d"}' 0 >"$work/read.json"
hyperfine --shell none --warmup 5 --runs 100 --style none --export-markdown "$work/times.md" \
  -n help "$binary --help" -n trim "$binary trim $request" -n listing "$binary --endpoint $endpoint" \
  -n "true, as a baseline" true 2>/dev/null
cat "$work/times.md"
hyperfine --warmup 5 --runs 100 --style none --export-markdown "$work/times.md" -n hook "$binary hook <$work/read.json" 2>/dev/null
tail -n 1 "$work/times.md"

for ((size = 0, step = $(wc -c <"$log"); size < 1000000000; size += step)); do cat "$log"; done >"$work/large.log"
measure() { command time -f "$1: %e s, %M KiB at most, for $size bytes" "${@:2}" 2>&1 >/dev/null | tail -n 1 || true; }
echo
measure "wc -l, as a baseline" wc -l "$work/large.log"
measure patterns "$binary" patterns "$work/large.log"
# With no time for the model, this is all that comes before its first call.
measure delegate "$binary" delegate "Group by cause" --path "$work/large.log" --time-limit 1ms --endpoint "$endpoint" --model "$model"
