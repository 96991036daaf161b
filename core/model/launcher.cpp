#include "core/model/launcher.hpp"

#include <aicf/base/error.hpp>
#include <string>

#ifdef AICF_HAS_NVTX
#include <nvtx3/nvToolsExt.h>
#else
namespace {
void nvtxRangePushA(const char* /*name*/) {}
void nvtxRangePop() {}
}  // namespace
#endif

namespace aicf::core {

[[gnu::hot]] void Launcher::operator()(const AicfCall& call) const {
  call.message[0] = '\0';
  nvtxRangePushA(id_.data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  const Status status = launch_(user_data_, &call);
  nvtxRangePop();
  if (status != AICF_OK) fail(status, call);
}

void Launcher::fail(Status status, const AicfCall& call) const {
  call.message[call.message_size - 1] = '\0';
  const char* why = call.message[0] != '\0' ? call.message : "the launch failed";
  throw base::Error(status == AICF_INVALID_ARGUMENT ? status : AICF_ERROR,
                    std::string(id_) + ": " + why);
}

}  // namespace aicf::core
