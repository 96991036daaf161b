#!/usr/bin/env bash
# Builds aicf and runs its tests. Those that need a GPU show as skipped where there is none.
#
#   scripts/test.sh [CTEST OPTION...]   such as -R loader
#   scripts/test.sh --all               also tests the Python package, treats warnings as errors, runs
#                                       the linters, and repeats the tests and the demo under ASan
#                                       and UBSan in a build without CUDA or OpenBLAS, and the tests
#                                       of reloading under ThreadSanitizer; then does as --windows
#   scripts/test.sh --windows           builds for Windows with MinGW-w64, and tests that under Wine
set -euo pipefail
source "$(dirname "$0")/setup.sh"

# run_tests PRESET [CTEST OPTION...]
run_tests() {
  build "$1"
  say "Testing $(build_folder "$1")/"
  ctest --parallel "$(nproc)" --no-tests=error --preset "$@"
}

test_oldest_pytorch() {
  make_environment "$PWD/.venv-oldest" tests/python/requirements-oldest.txt
  say "Testing aicf.torch on the oldest PyTorch"
  PYTHONPATH=$PWD/build/python .venv-oldest/bin/python -m pytest -q -p no:cacheprovider \
    tests/python/test_torch_{accelerate,differential,ops}.py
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
    use_tools
    configure release -DAICF_PYTHON_PACKAGE=ON -DPython_EXECUTABLE="$PWD/.venv-tests/bin/python"
    for preset in release sanitize; do
      configure "$preset" -DAICF_WERROR=ON
      run_tests "$preset" "$@"
    done
    test_oldest_pytorch
    configure thread -DAICF_WERROR=ON
    run_tests thread
    test_windows "$@"
    say "Running the demo without CUDA or OpenBLAS"
    AICF_PRESET=sanitize scripts/demo.sh
    scripts/lint.sh
    say "All checks passed"
    ;;
  *)
    install_build_packages
    run_tests release "$@"
    ;;
esac
