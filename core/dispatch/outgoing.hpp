// Plugins that a reload has replaced, until nothing uses them.
#pragma once

#include <memory>
#include <vector>

#include "core/model/registry.hpp"
#include "platform/process.hpp"

namespace aicf::core {

/// Ending a plugin is slow. This is the last owner of each, so that it never
/// falls to a call that happens to let go of an old plan.
class OutgoingPlugins {
 public:
  /// Takes on the plugins of `last` that `next` does not have.
  void add(const Registry& last, const Registry& next);

  /// Ends, on this thread, those that have no other owner.
  void end_unused();

  /// Lets go of all of them.
  void clear();

  [[nodiscard]] size_t size() const;

 private:
  mutable platform::Mutex mutex_;
  std::vector<std::shared_ptr<const loader::Plugin>> plugins_;
};

}  // namespace aicf::core
