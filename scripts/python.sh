#!/usr/bin/env bash
# Runs Python with the packages of requirements.txt: real clients for the live tests, and linters.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"

if ! cmp -s "$scripts/requirements.txt" "$cache/python/installed.txt"; then
  pip_install python --requirement "$scripts/requirements.txt" || die "pip could not install the packages"
  cp "$scripts/requirements.txt" "$cache/python/installed.txt"
fi
exec "$cache/python/bin/python" "$@"
