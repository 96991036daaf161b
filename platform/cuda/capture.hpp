// Noticing that a stream is being captured, and learning when the graph is gone.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "platform/cuda/driver.hpp"

namespace aicf::platform::cuda {

inline bool is_capturing(Stream stream) {
  if (stream == nullptr) return false;  // the legacy stream cannot be captured
  int status = 0;
  check(driver().stream_is_capturing(stream, &status), "reading the stream's state");
  return status != 0;
}

/// The capture that a stream is in.
class Capture {
 public:
  /// Throws ERROR if an earlier mistake has broken the capture.
  explicit Capture(Stream stream);

  /// Unique in the process.
  [[nodiscard]] uint64_t id() const { return id_; }

  /// The nodes on which the stream's next work depended when this object was made.
  [[nodiscard]] const std::vector<Handle>& dependencies() const { return dependencies_; }
  /// Whether that work comes after all of these nodes of the graph.
  [[nodiscard]] bool comes_after(const std::vector<Handle>& nodes) const;

  /// `function` runs once the graph and all its copies and instances are destroyed and have
  /// finished. It runs on a thread of the driver, where it must not call CUDA.
  void when_destroyed(std::function<void()> function) const;

 private:
  uint64_t id_ = 0;
  Handle graph_ = nullptr;
  std::vector<Handle> dependencies_;
};

}  // namespace aicf::platform::cuda
