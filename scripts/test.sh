#!/usr/bin/env bash
# Builds aicf and runs its tests. Those that need a GPU show as skipped where there is none.
#
#   scripts/test.sh [CTEST OPTION...]   such as -R loader
#   scripts/test.sh --all               runs the linters, and then the tests with the Python package
#                                       and with warnings as errors. Then come the slow checks, each
#                                       only if its files have changed since it last passed: ASan and
#                                       UBSan, ThreadSanitizer, the oldest PyTorch, and Windows.
#   scripts/test.sh --windows           builds for Windows with MinGW-w64, and tests that under Wine
set -euo pipefail
source "$(dirname "$0")/setup.sh"

# run_tests PRESET [CTEST OPTION...]
run_tests() {
  build "$1"
  say "Testing $(build_folder "$1")/"
  ctest --parallel "$(nproc)" --no-tests=error --preset "$@"
}

# if_changed CHECK PATH...: runs test_CHECK, unless it has passed on just these files.
if_changed() {
  local state record
  state=$(git ls-files -z --cached --others --exclude-standard -- scripts/{setup,test}.sh "${@:2}" |
    sort -zu | { xargs -0 sha256sum 2>/dev/null || true; } | sha256sum)
  record=$CHECKS_CACHE/passed/$1-${state%% *}
  if [[ -f $record ]]; then
    say "Skipping the check $1, which has passed on these very files"
    return
  fi
  "test_$1"
  mkdir -p "${record%/*}"
  touch "$record"
}

test_sanitize() {
  configure sanitize -DAICF_WERROR=ON
  run_tests sanitize
  say "Running the demo without CUDA or OpenBLAS"
  AICF_PRESET=sanitize scripts/demo.sh
}

test_thread() {
  configure thread -DAICF_WERROR=ON
  run_tests thread
}

test_oldest_pytorch() {
  make_environment "$PWD/.venv-oldest" tests/python/requirements-oldest.txt
  say "Testing aicf.torch on the oldest PyTorch"
  PYTHONPATH=$PWD/build/python .venv-oldest/bin/python -m pytest -q -p no:cacheprovider \
    tests/python/test_torch_{accelerate,attention,differential,ops,quantized}.py
}

# test_windows [CTEST OPTION...]
test_windows() {
  # Without the preloader, a process's random heap can take an address that Wine needs.
  install_packages g++-mingw-w64-x86-64-posix wine wine64 wine64-preloader python3
  configure windows -DAICF_WERROR=ON
  (
    # One Wine server stays up for all the tests. Its services must not hold a test's output open.
    export WINEPREFIX=$PWD/build-windows/wine WINEDEBUG=-all LC_ALL=C.UTF-8
    mkdir -p "$WINEPREFIX"
    trap 'wineserver --kill' EXIT
    wineserver --persistent
    WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe= wineboot &>build-windows/wineboot.log
    run_tests windows "$@"
  )
}

case ${1:-} in
  -h | --help)
    sed -n '2,/^[^#]/s/^# \?//p' scripts/test.sh
    ;;
  --windows)
    shift
    install_build_packages
    test_windows "$@"
    ;;
  --all)
    shift
    install_build_packages
    install_packages clang abigail-tools python3 python3-dev
    make_environment "$PWD/.venv-tests" tests/python/requirements.txt
    install_cudnn_frontend
    use_tools
    use_compiler_cache
    configure release -DAICF_WERROR=ON -DAICF_PYTHON_PACKAGE=ON \
      -DPython_EXECUTABLE="$PWD/.venv-tests/bin/python"
    scripts/lint.sh
    PATH=$PWD/.venv-tests/bin:$PATH run_tests release "$@"  # a Python that has Triton

    library=(CMake* cmake abi base platform formats loader core)
    host=("${library[@]}" sdk ops harness cli plugins/{bandwidth,cpu,decode,rotary} tests ':!*.cu' ':!*.cuh'
      ':!tests/'{attention,jit,python,streaming,tensor_core,tile})
    if_changed sanitize "${host[@]}" examples/server scripts/demo.sh
    if_changed thread "${library[@]}" tests/live
    if_changed oldest_pytorch python tests/python
    if_changed windows "${host[@]}"
    say "All checks passed"
    ;;
  *)
    install_build_packages
    install_cudnn_frontend || echo "Going on without the cudnn plugin." >&2
    run_tests release "$@"
    ;;
esac
