#!/usr/bin/env bash
# Serves SmolLM2-Instruct as smol:SIZE on loopback, in the foreground. Installs what is missing.
#
#   backend.sh ollama SIZE PORT [STORE]    STORE: an empty folder, to offer this model alone
#   backend.sh llama  SIZE PORT [FLAG...]  flags go to llama-server
#   backend.sh gguf   SIZE                 prints the path of the model file
#   backend.sh which  ollama|llama-server  prints the path of the program
#
# SIZE is 135M, 360M or 1.7B. DSH_BENCH_CACHE names the cache folder.
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=scripts/common.sh
source "$scripts/common.sh"

find_ollama() {
  program ollama conda_install ollama 'ollama=0.24.*=cpu*' ||
    die "no Ollama: install it from https://ollama.com/download and run this again"
}

find_llama() { program "$1" conda_install llama 'llama.cpp=*=cpu*'; }

find_llama_server() {
  find_llama llama-server || die "no llama-server: install llama.cpp or micromamba and run this again"
}

# ollama_env PORT STORE. Without NOPRUNE a starting server deletes what another one is still importing.
ollama_env() {
  export OLLAMA_HOST=127.0.0.1:$1 OLLAMA_MODELS=$2 OLLAMA_NO_CLOUD=1 OLLAMA_NOPRUNE=1 HOME=$cache
}

# The model is published as safetensors. Ollama converts those to GGUF, and llama.cpp quantises that.
build_model() (
  ollama=$(find_ollama)
  hf=$(program hf pip_install hub huggingface_hub || program hf conda_install hub huggingface_hub) ||
    die "cannot download the model: install Python 3 and run this again"
  quantize=$(find_llama llama-quantize) || quantize=
  work=$(mktemp -d "$cache/build.XXXXXX")
  server=
  trap '[[ -z $server ]] || { kill "$server"; wait "$server"; } 2>/dev/null; rm -rf "$work"' EXIT

  note "Downloading and converting SmolLM2-$size-Instruct into $cache"
  "$hf" download "HuggingFaceTB/SmolLM2-$size-Instruct" --quiet --local-dir "$work/source" \
    config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors >/dev/null

  log=$cache/build.log port=$(free_port)
  logged() { "$@" >>"$log" 2>&1 || die "$(basename "$1") failed: see $log"; }
  ollama_env "$port" "$cache/models"
  "$ollama" serve >"$log" 2>&1 &
  server=$!
  await_port "$port" "$server" || die "Ollama did not start: see $log"

  echo "FROM $work/source" >"$work/Modelfile"
  logged "$ollama" create converted -f "$work/Modelfile"
  converted=$("$ollama" show --modelfile converted | sed -n 's/^FROM //p')
  if [[ -z $quantize ]]; then
    cp "$converted" "$work/model.gguf"
  else
    logged "$quantize" "$converted" "$work/model.gguf" "$([[ $size == 1.7B ]] && echo Q4_0 || echo Q8_0)"
  fi
  { echo "FROM $work/model.gguf"; cat "$scripts/smollm2/Modelfile"; } >"$work/Modelfile"
  logged "$ollama" create "smol:$size" -f "$work/Modelfile"
  logged "$ollama" rm converted
  mv "$work/model.gguf" "$gguf"
)

need_model() {
  [[ $1 =~ ^(135M|360M|1\.7B)$ ]] || usage
  size=$1 gguf=$cache/smol-$1.gguf
  [[ -f $gguf ]] || build_model
}

# Links rather than a link to the folder, so that removing a model from STORE leaves the cache whole.
link_store() {
  local manifest
  manifest=$(cd "$cache/models" && echo manifests/*/library/smol/"$size")
  mkdir -p "$1/blobs" "$1/${manifest%/*}"
  cp "$cache/models/$manifest" "$1/$manifest"
  ln -sf "$cache"/models/blobs/* "$1/blobs"
}

case ${1:-}:$# in
  ollama:[34])
    need_model "$2"
    ollama=$(find_ollama)
    [[ $# == 3 ]] || link_store "$4"
    ollama_env "$3" "${4:-$cache/models}"
    exec "$ollama" serve
    ;;
  llama:[12]) usage ;;
  llama:*)
    need_model "$2"
    server=$(find_llama_server)
    exec "$server" --model "$gguf" --alias "smol:$size" --host 127.0.0.1 --port "$3" --parallel 1 \
      --chat-template-file "$scripts/smollm2/chat-template.jinja" "${@:4}"
    ;;
  gguf:2) need_model "$2"; echo "$gguf" ;;
  which:2) case $2 in ollama) find_ollama ;; llama-server) find_llama_server ;; *) usage ;; esac ;;
  *) usage ;;
esac
