// A child process that verifies one plugin's variants on problem after problem. A wrong kernel
// cannot harm the host from there, nor can the work disturb its streams and captures.
#pragma once

#include <functional>
#include <memory>

#include "core/gate/request.hpp"

namespace aicf::core {

/// For one thread at a time. In a forked child it leaves the parent's process alone.
class Verifier {
 public:
  Verifier() = default;
  ~Verifier() { stop(); }
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;

  [[nodiscard]] bool is_running() const;
  /// Passes once the child has started the plugin.
  [[nodiscard]] GateVerdict start(const GateRequest& request, std::function<bool()> cancelled);
  /// If the variant fails, the child ends.
  [[nodiscard]] GateVerdict verify(const ProblemRequest& request, double seconds);
  void stop();

 private:
  [[nodiscard]] GateVerdict hear(double seconds);

  platform::ChildCommand command_;
  std::unique_ptr<platform::Child> child_;
  uint32_t generation_ = 0;
};

}  // namespace aicf::core
