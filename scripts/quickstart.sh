#!/usr/bin/env bash
# Builds dsh-bench and calibrates a model: the one named, else the first local one of a running backend.
# With no backend, it sets up Ollama and a small SmolLM2 in the cache folder, and stops that at the end.
#
#   quickstart.sh [MODEL] [FLAG...]   flags such as --endpoint URL and --budget 1m go to dsh-bench
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
# shellcheck source=scripts/common.sh
source "$root/scripts/common.sh"

size=135M
[[ ${1:-} != -h && ${1:-} != --help ]] || usage

bench=${DSH_BENCH_BINARY:-}
if [[ -z $bench ]]; then
  command -v cargo >/dev/null || die "no cargo: install Rust from https://rustup.rs and run this again"
  (cd "$root" && cargo build --release --locked --target-dir target)
  bench=$root/target/release/dsh-bench
fi
[[ ${1:--} == -* ]] || exec "$bench" "$@"

# The listing takes only the flags that say where to look.
listing_flags=(--json) named_endpoint='' previous=''
for argument in "$@"; do
  if [[ $argument =~ ^--(endpoint|api-key|home)(=|$) || $previous =~ ^--(endpoint|api-key|home)$ ]]; then
    listing_flags+=("$argument")
  fi
  [[ $argument != --endpoint* ]] || named_endpoint=1
  previous=$argument
done

first_local_model() {
  "$bench" "${listing_flags[@]}" | awk -F'"' '$2 == "id" { id = $4 } /"remote": false/ && !n++ { print id }'
}

if [[ -n $named_endpoint ]]; then
  model=$(first_local_model)
  [[ -n $model ]] || die "that server has no local model: give it one, or leave out --endpoint"
else
  model=$(first_local_model 2>/dev/null) || model=''
fi
[[ -z $model ]] || exec "$bench" "$model" "$@"

note "No running backend offers a local model, so this uses Ollama with SmolLM2-$size."
"$root/scripts/backend.sh" gguf "$size" >/dev/null
"$root/scripts/backend.sh" which ollama >/dev/null
port=11434
! is_listening "$port" || port=$(free_port)
"$root/scripts/backend.sh" ollama "$size" "$port" >"$cache/ollama.log" 2>&1 &
server=$!
trap '{ kill "$server" && wait "$server"; } 2>/dev/null || true' EXIT
await_port "$port" "$server" || die "Ollama did not start: see $cache/ollama.log"

"$bench" "smol:$size" --endpoint "http://127.0.0.1:$port" "$@"
note "This tiny model only shows that everything works. Start your own backend and run: $bench MODEL"
