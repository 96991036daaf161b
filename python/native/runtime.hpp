// The plugins that the process has loaded, and the options that it asked for.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/api/context.hpp"
#include "python/native/interpreter.hpp"

namespace aicf::python {

/// A copy stays whole if another thread configures a new context.
using SharedContext = std::shared_ptr<core::Context>;

/// Every function needs the GIL, and may release it for a while.
class Runtime {
 public:
  /// If the plugins fail to load, the old ones go on serving.
  void configure(core::ContextOptions options);

  /// Made at its first use, unless `configure` has made it.
  [[nodiscard]] SharedContext context();
  /// For calls whose framework asks for determinism. A context's level is fixed, so where the first
  /// one promises none, this is a second with the same options.
  [[nodiscard]] SharedContext deterministic_context();
  /// `context`, and the second one if it has been made.
  [[nodiscard]] std::vector<SharedContext> contexts();

  /// Changes whenever the plugins or the manifest may have.
  [[nodiscard]] uint64_t revision();
  /// A list of dicts. Each call's problem becomes a key of each.
  [[nodiscard]] nb::handle recordings() const { return recordings_; }

 private:
  core::ContextOptions options_;
  SharedContext context_;
  SharedContext deterministic_;
  std::weak_ptr<const core::Registry> revised_;
  uint64_t revision_ = 0;
  nb::list recordings_;
};

}  // namespace aicf::python
