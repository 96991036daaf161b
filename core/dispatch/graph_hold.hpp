// What a CUDA graph keeps alive of the calls that it captured.
#pragma once

#include <memory>
#include <unordered_set>
#include <vector>

#include "core/cuda/capture.hpp"
#include "core/dispatch/janitor.hpp"
#include "core/dispatch/plan_table.hpp"
#include "core/dispatch/workspace.hpp"

namespace aicf::core {

/// The plans and workspace of one thread's calls on one stream in one capture. Those calls run in
/// order, so they can share a workspace.
class GraphHold {
 public:
  /// The graph owns it, and hands it to the janitor in the end. `pool` may be null if no workspace
  /// will be added.
  static std::shared_ptr<GraphHold> attach(const cuda::Capture& capture, const Device& device,
                                           std::shared_ptr<Janitor> janitor,
                                           std::shared_ptr<WorkspacePool> pool);

  void keep(const Plan& plan) { plans_.insert(plan.shared_from_this()); }
  /// It replaces the workspace for later calls. The earlier ones keep theirs.
  void keep(SharedWorkspace workspace);

  [[nodiscard]] Workspace workspace() const {
    return workspaces_.empty() ? Workspace{} : *workspaces_.back();
  }

 private:
  std::shared_ptr<WorkspacePool> pool_;
  uint64_t bytes_ = 0;
  std::unordered_set<SharedPlan> plans_;
  std::vector<SharedWorkspace> workspaces_;
};

}  // namespace aicf::core
