#!/usr/bin/env bash
# Runs GPU variants on small cases under compute-sanitizer's memcheck, which also sees stray reads.
#
#   scripts/memcheck.sh [ARGUMENTS OF aicf check...]      AICF=path/to/aicf picks another build
set -euo pipefail

aicf=${AICF:-$(dirname "$0")/../build/bin/aicf}
sanitizer=$(PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin command -v compute-sanitizer) || {
  echo "memcheck.sh: compute-sanitizer, a part of the CUDA toolkit, was not found" >&2
  exit 1
}

# Kernels run in the checker's children. A fault there ends the CUDA context, which the checker
# reports with the variant and the case. Libraries probe the driver, so failed calls are no errors.
exec "$sanitizer" --tool memcheck --target-processes all --require-cuda-init no \
  --report-api-errors no --padding 256 --error-exitcode 1 \
  "$aicf" check --quick --device cuda --timeout 300 "$@"
