# shellcheck shell=bash
# Shared by the scripts: the cache folder, and ways to install a program into it.

cache=${DSH_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/dsh-bench}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

note() { printf '%s\n' "$*" >&2; }
die() { note "error: $*"; exit 1; }

# Prints the comment that opens the calling script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2; exit 2; }

# conda_install FOLDER PACKAGE...: fails if the machine has no conda client.
conda_install() {
  local client
  client=$(command -v micromamba || command -v mamba || command -v conda) || return
  note "Installing ${*:2} from conda-forge into $cache/$1"
  "$client" create --quiet --yes --prefix "$cache/$1" --override-channels --channel conda-forge "${@:2}" >&2
}

# pip_install FOLDER PIP_ARGUMENT...
pip_install() {
  note "Installing ${*:2} with pip into $cache/$1"
  python3 -m venv "$cache/$1" && "$cache/$1/bin/pip" install --quiet "${@:2}" >&2
}

# program NAME INSTALLER FOLDER PACKAGE...: prints the path of NAME, from the cache, PATH or a new install.
program() {
  local cached=$cache/$3/bin/$1
  if [[ -x $cached ]]; then
    echo "$cached"
  else
    command -v "$1" || { "${@:2}" && echo "$cached"; }
  fi
}

# Puts a Node.js that DSH accepts on PATH.
need_node() {
  PATH=$cache/node/bin:$PATH
  [[ $(node --version 2>/dev/null) =~ ^v(22\.(19|[2-9][0-9])|2[4-9]|[3-9][0-9])\. ]] ||
    conda_install node 'nodejs=24' ||
    die "this needs Node.js 22.19, or 24 and later: install that or micromamba and run this again"
  hash -r
}

is_listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# A loopback port on which nothing listens.
free_port() {
  local port=$((20000 + RANDOM % 10000))
  if is_listening "$port"; then free_port; else echo "$port"; fi
}

# await_port PORT PID: waits until the process listens. Fails if it ends first.
await_port() {
  until is_listening "$1"; do
    kill -0 "$2" 2>/dev/null || return
    sleep 0.1
  done
}
