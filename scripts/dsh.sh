#!/usr/bin/env bash
# Runs DeepSeek Harness with its cloud route, web search and telemetry off. Installs it if it is missing.
#
#   dsh.sh run HOME ARGUMENT...  for example: run /tmp/home --profile headless --patch route.yml "Say hi"
#   dsh.sh path                  prints the PATH entries that give `dsh` and its Node.js
#
# DSH carries out the model's tool calls in the current folder: use a scratch one.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"

app=$cache/dsh
entries=$app/node_modules/.bin:$cache/node/bin

install_dsh() {
  need_node
  cmp -s "$scripts/dsh/package.json" "$app/installed.json" && return
  note "Installing DSH into $app"
  mkdir -p "$app"
  cp "$scripts/dsh/package.json" "$app"
  (cd "$app" && npx --yes pnpm@10 install --no-frozen-lockfile --silent --config.node-linker=hoisted >&2)
  cp "$app/package.json" "$app/installed.json"
}

case ${1:-} in
  path) install_dsh; echo "$entries" ;;
  run)
    [[ $# -ge 3 ]] || usage
    install_dsh
    mkdir -p "$2"
    home=$(cd "$2" && pwd)
    exec env -i PATH="$entries:$PATH" LANG=C.UTF-8 HOME="$home" DSH_HOME="$home" DSH_TELEMETRY_DISABLED=1 \
      dsh --patch "$scripts/dsh/offline.yml" "${@:3}"
    ;;
  *) usage ;;
esac
