#!/usr/bin/env bash
# Builds aicf, runs a GEMM and races its variants: on the GPU if there is one, and else on the CPU.
# Then it disables the winner in a manifest, and the next variant takes over without a rebuild.
# Last, it replaces a slow kernel with a fast one under a server that keeps running.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

preset=${AICF_PRESET:-release}
install_build_packages
# All that `cmake --install` copies, so that it works afterwards.
installed=(aicf_cli aicf_plugins aicf_gemm_bench aicf_eltwise_bench)
build "$preset" --target "${installed[@]}" server_loop my_gemm_slow my_gemm_fast
PATH=$PWD/$(build_folder "$preset")/bin:$PATH
examples=$(build_folder "$preset")/examples

# The demo neither reads nor changes the user's own manifest and tuning cache.
scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; rm -rf "$scratch"' EXIT
export AICF_CACHE_DIR=$scratch/cache
unset AICF_MANIFEST AICF_PLUGIN_PATH AICF_RECORD

step() { printf '\n==> %s\n' "$*"; }
show() {
  printf '$ %s\n' "$*"
  "$@"
}
# The variant that dispatch chooses for a call.
chosen() { aicf explain "$@" --json | sed -n 's/^  "variant": "\(.*\)",$/\1/p'; }

gemm=(gemm bf16:4096x4096 bf16:4096x4096.T)
if ! aicf explain "${gemm[@]}" --device cuda >/dev/null 2>&1; then
  gemm=(gemm f32:512x512 f32:512x512.T --device cpu)
fi

step "The plugins and their variants"
show aicf list

step "One call, checked against a float64 reference"
show aicf run "${gemm[@]}" --verify

step "A race of every variant that fits"
show aicf bench "${gemm[@]}"

step "Tuning stores the winner, which serves from then on"
show aicf tune "${gemm[@]}"
winner=$(chosen "${gemm[@]}")

step "A manifest that disables $winner"
manifest=$scratch/plugin_manifest.toml
printf '[variants."%s"]\nenabled = false\n' "$winner" | tee "$manifest"

step "The same call, with nothing rebuilt"
show aicf explain "${gemm[@]}" --manifest "$manifest"
show aicf run "${gemm[@]}" --manifest "$manifest" --verify

successor=$(chosen "${gemm[@]}" --manifest "$manifest")
[[ -n $successor && $successor != "$winner" ]]
step "$successor took over from $winner"

step "A server on the CPU, whose one plugin is slow"
mkdir "$scratch/plugins"
printf 'bundled = false\nsearch_paths = ["plugins"]\n' >"$manifest"
cp "$examples/my_gemm_slow.so" "$scratch/plugins/my_gemm.so"
mkfifo "$scratch/output"
"$examples/server_loop" "$manifest" >"$scratch/output" &
server=$!
exec 3<"$scratch/output"

# Passes the server's output on, until it has named a variant three times.
follow() {
  local line seen=0 deadline=$((SECONDS + 120))
  while ((seen < 3)); do
    ((SECONDS < deadline))
    read -r -t 120 line <&3
    echo "$line"
    if [[ $line == "$1 "* ]]; then ((++seen)); fi
  done
}
follow my_gemm/by_columns

step "A faster build, copied over it while it serves"
show cp "$examples/my_gemm_fast.so" "$scratch/plugins/my_gemm.so"
follow my_gemm/by_rows
kill "$server"
cat <&3
wait "$server"
