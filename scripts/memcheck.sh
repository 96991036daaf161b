#!/usr/bin/env bash
# A short form of `aicf check --sanitize` for this checkout's build. AICF=path/to/aicf picks another.
exec "${AICF:-$(dirname "$0")/../build/bin/aicf}" check --sanitize --quick --device cuda "$@"
