// The plugins that the process has loaded, and the options that it asked for.
#pragma once

#include <aicf/aicf.hpp>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "python/native/op.hpp"

namespace aicf::python {

/// A copy stays whole if another thread configures a new context.
using SharedContext = std::shared_ptr<const Context>;

/// Throws the failure of a function of the C API.
inline void check(Status status) {
  if (status != AICF_OK) throw base::Error(status, aicf_last_error());
}

/// Every function needs the GIL, and may release it for a while.
class Runtime {
 public:
  /// If the plugins fail to load, the old ones go on serving.
  void configure(ContextOptions options);

  /// Made at its first use, unless `configure` has made it.
  [[nodiscard]] const SharedContext& context();
  /// For calls whose framework asks for determinism. A context's level is fixed, so where the first
  /// one promises none, this is a second with the same options.
  [[nodiscard]] SharedContext deterministic_context();
  /// `context`, and the second one if it has been made.
  [[nodiscard]] std::vector<SharedContext> contexts();

  /// Grows whenever the plugins or the manifest may have changed.
  [[nodiscard]] uint64_t revision();
  /// The very same object until the revision changes.
  [[nodiscard]] std::shared_ptr<const Op> op(std::string_view name);

  /// If it is set, it is told of each call that has been launched.
  void (*observer)(const Context& context, const AicfRequest& request) = nullptr;

 private:
  ContextOptions options_;
  SharedContext context_;
  SharedContext deterministic_;
  uint64_t earlier_revisions_ = 0;  // of the contexts that were replaced
  uint64_t revision_of_ops_ = 0;
  std::unordered_map<std::string_view, std::shared_ptr<const Op>> ops_;  // each holds its key
};

/// It is never destroyed, since threads may be inside calls at exit.
inline Runtime& process_runtime() {
  static auto* const runtime = new Runtime;
  return *runtime;
}

inline const char* kind_name(AicfDeviceKind kind) {
  return kind == AICF_DEVICE_CUDA ? "cuda" : "cpu";
}

}  // namespace aicf::python
