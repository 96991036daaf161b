// What a CUDA graph keeps alive of the calls that it captured.
#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/reclaimer.hpp"
#include "core/dispatch/workspace.hpp"
#include "platform/cuda/capture.hpp"

namespace aicf::core {

/// The plans and workspace of one thread's calls on one stream handle in one capture.
class GraphHold {
 public:
  /// The graph owns it, and hands it to the reclaimer once its last launch has finished. `pool` may
  /// be null if no workspace will be added.
  static std::shared_ptr<GraphHold> attach(const platform::cuda::Capture& capture,
                                           std::shared_ptr<Reclaimer> reclaimer,
                                           std::shared_ptr<WorkspacePool> pool);

  void keep(const DispatchPlan& plan) { plans_.insert(plan.shared_from_this()); }
  /// It replaces the workspace for later calls. The earlier ones keep theirs.
  Workspace keep(SharedWorkspace workspace);

  /// The workspace, if the graph orders the stream's next work after its last use, and else an
  /// empty one. One handle does not mean one order: it may be reused, or be given other
  /// dependencies.
  [[nodiscard]] Workspace workspace_for(const platform::cuda::Capture& capture) const;
  /// Notes that the work which the stream has just captured uses the workspace.
  void note_use(const platform::cuda::Capture& capture) { last_use_ = capture.dependencies(); }

 private:
  std::shared_ptr<WorkspacePool> pool_;
  uint64_t bytes_ = 0;
  std::unordered_set<SharedPlan> plans_;
  std::vector<SharedWorkspace> workspaces_;
  std::vector<platform::cuda::Handle> last_use_;  // nodes
};

}  // namespace aicf::core
