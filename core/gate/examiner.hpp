// Has a child process examine a plugin, and tells the plugin's faults from the machine's.
#pragma once

#include <functional>
#include <vector>

#include "core/gate/request.hpp"

namespace aicf::core {

/// The verdicts that it gives have an outcome, and of the key only what the child learnt.
class Examiner {
 public:
  /// When `cancelled` says so, the child is killed and its subject is undecided.
  Examiner(GateRequest request, std::function<bool()> cancelled);

  [[nodiscard]] GateVerdict open_library() const;

  /// At most one verdict for each variant of the request. It stops at one that `settles` the
  /// matter. If the child does not get through, the last is an undecided one without a name.
  [[nodiscard]] std::vector<GateVerdict> check_variants(
      const std::function<bool(const GateVerdict&)>& settles) const;

  /// Makes a failure undecided unless a child without the plugin fares well.
  void weigh(GateVerdict& verdict) const;

 private:
  GateRequest request_;
  std::function<bool()> cancelled_;
};

}  // namespace aicf::core
