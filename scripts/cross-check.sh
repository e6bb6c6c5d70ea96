#!/usr/bin/env bash
# Type-checks the program for Windows and macOS. Both use the system's TLS, so no C is built.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/common.sh
source scripts/common.sh

# A toolchain of its own, since a standard library works only with the compiler that built it.
version=1.96.0
targets=(x86_64-pc-windows-msvc aarch64-apple-darwin)
toolchain=$cache/rust-$version

[[ -x $toolchain/bin/rustc ]] || conda_install "rust-$version" "rust=$version" "${targets[@]/#/rust-std-}" ||
  die "this needs micromamba; with rustup, add the targets and run cargo check --target yourself"
RUSTC=$toolchain/bin/rustc CARGO_TARGET_DIR=target/cross \
  cargo check --locked "${targets[@]/#/--target=}"
