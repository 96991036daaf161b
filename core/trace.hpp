// NVTX ranges, by which a profiler shows which variant launched a kernel.
#pragma once

namespace aicf::core {

/// It costs a load and a branch while no profiler is attached, and nothing without the toolkit.
class TraceRange {
 public:
  explicit TraceRange(const char* name);
  ~TraceRange();
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
};

}  // namespace aicf::core
