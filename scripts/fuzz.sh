#!/usr/bin/env bash
# Fuzzes each parser on every core. The corpus, and any input that fails, stay in build-fuzz/.
#
#   scripts/fuzz.sh [SECONDS FOR EACH [PARSER...]]   the parsers are the folders of tests/fuzz/seeds
set -euo pipefail
source "$(dirname "$0")/setup.sh"

seconds=${1:-60}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(input manifest model_config npy safetensors workload)

install_build_packages
install_packages clang libclang-rt-dev
build fuzz
for parser in "${parsers[@]}"; do
  say "Fuzzing the $parser parser"
  mkdir -p "build-fuzz/corpus/$parser"
  "build-fuzz/tests/bin/fuzz_$parser" "build-fuzz/corpus/$parser" "tests/fuzz/seeds/$parser" \
    -fork="$(nproc)" -max_total_time="$seconds" -timeout=10 -ignore_timeouts=0 -ignore_ooms=0 \
    -artifact_prefix="build-fuzz/$parser-"
done
