// The last step of every call.
#pragma once

#include <aicf/abi.h>

#include <string_view>

namespace aicf::core {

/// All that it takes to launch a variant, as a value that a caller can keep close at hand.
class Launcher {
 public:
  Launcher() = default;
  /// The id ends with a zero byte, and lives as long as the variant.
  Launcher(const KernelVariant& variant, std::string_view id)
      : launch_(variant.launch), user_data_(variant.user_data), id_(id) {}

  [[nodiscard]] std::string_view id() const { return id_; }

  /// Launches within an NVTX range named after the variant, which costs two branches while no
  /// profiler is attached. Throws with the variant's id and message.
  void operator()(const AicfCall& call) const;

 private:
  [[noreturn]] void fail(Status status, const AicfCall& call) const;

  decltype(KernelVariant::launch) launch_ = nullptr;
  void* user_data_ = nullptr;
  std::string_view id_;
};

}  // namespace aicf::core
