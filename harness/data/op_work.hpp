// An op's own code that the harness runs, such as its reference. A worker tells its parent of it,
// so that a hang there is not put down to the kernel under test.
#pragma once

#include <aicf/abi.h>

#include <string_view>

#include "core/gate/worker_process.hpp"

namespace aicf::harness {

/// For the rest of the process's life.
void report_op_work_to(core::WorkerChannel& parent);

/// Lives while that code runs, on any thread.
class OpWork {
 public:
  /// `part` is such as "reference".
  OpWork(const AicfOpDesc& op, std::string_view part);
  ~OpWork();
  OpWork(const OpWork&) = delete;
  OpWork& operator=(const OpWork&) = delete;

 private:
  core::WorkerChannel* parent_;  // null if nobody is told
};

}  // namespace aicf::harness
