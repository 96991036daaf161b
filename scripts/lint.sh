#!/usr/bin/env bash
# Runs clang-format, clang-tidy, ruff, mypy and the check of the folder rules. Each runs even if one
# before it failed.
#
#   scripts/lint.sh [FILE...]   by default, every file in the checkout
set -euo pipefail
files=()
for file; do files+=("$(realpath "$file")"); done
source "$(dirname "$0")/setup.sh"

use_tools
if [[ ! -f build/compile_commands.json ]]; then
  install_build_packages
  configure release
fi
if ((${#files[@]} == 0)); then
  mapfile -d '' files < <(git ls-files -z --cached --others --exclude-standard)
fi

native=() python=() typed=() failed=()
for file in "${files[@]}"; do
  [[ -f $file ]] || continue
  case $file in
    *.c | *.h | *.cpp | *.hpp | *.cu | *.cuh) native+=("$file") ;;
    *_test.py | *tests/python/test_*.py | *tests/python/conftest.py) python+=("$file") ;;
    *.py | *.pyi) python+=("$file") typed+=("$file") ;;
  esac
done

# check NAME COMMAND...
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

check "folder rules" python scripts/check_folders.py . build/link_edges.txt
if ((${#python[@]})); then
  check "ruff check" ruff check --quiet "${python[@]}"
  check "ruff format" ruff format --quiet --diff "${python[@]}"
fi
if ((${#typed[@]})); then
  check mypy mypy "${typed[@]}"
fi
if ((${#native[@]})); then
  check clang-format clang-format --dry-run --Werror "${native[@]}"
  check clang-tidy env TIDY_CACHE="$CHECKS_CACHE/tidy" python scripts/tidy.py build "${native[@]}"
fi

if ((${#failed[@]})); then
  printf 'Failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
