#!/usr/bin/env bash
# Lints and type-checks all that is not Rust: shell, Python, JavaScript and the workflows.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

# check PATTERN COMMAND...: runs the command on the project's files that match, if there are any.
check() {
  local files=() file
  while IFS= read -r -d '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "$1" ':!corpora' ':!scenarios')
  [[ ${#files[@]} == 0 ]] && return
  note "${*:2} (${#files[@]} files)"
  "${@:2}" "${files[@]}" || failed=1
}

failed=0
shellcheck=$(program shellcheck conda_install shellcheck shellcheck) || die "install shellcheck or micromamba"
actionlint=$(program actionlint conda_install actionlint actionlint) || die "install actionlint or micromamba"
need_node

check '*.sh' "$shellcheck" --external-sources .ci/run
check '.github/workflows/*.yml' "$actionlint" -shellcheck "$shellcheck"
check '*.py' scripts/python.sh -m ruff check --no-cache
check '*.py' scripts/python.sh -m ruff format --no-cache --check
check '*.py' scripts/python.sh -m mypy --strict --cache-dir "$cache/mypy"
check 'src/*.js' npx --yes --loglevel error --package typescript@7.1.2 \
  tsc --noEmit --allowJs --checkJs --strict --target es2023 --module es2022 --moduleDetection force
check 'src/*.js' npx --yes --loglevel error oxlint@1.100.0 --deny-warnings
exit "$failed"
