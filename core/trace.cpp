#include "core/trace.hpp"

#ifdef AICF_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#endif

namespace aicf::core {

TraceRange::TraceRange([[maybe_unused]] const char* name) {
#ifdef AICF_HAS_NVTX
  nvtxRangePushA(name);
#endif
}

TraceRange::~TraceRange() {
#ifdef AICF_HAS_NVTX
  nvtxRangePop();
#endif
}

}  // namespace aicf::core
