#include "core/dispatch/graph_hold.hpp"

namespace aicf::core {

std::shared_ptr<GraphHold> GraphHold::attach(const platform::cuda::Capture& capture,
                                             std::shared_ptr<Reclaimer> reclaimer,
                                             std::shared_ptr<WorkspacePool> pool) {
  auto hold = std::make_shared<GraphHold>();
  hold->pool_ = std::move(pool);
  capture.when_destroyed([hold, reclaimer = std::move(reclaimer)]() mutable {
    if (hold->bytes_ != 0) hold->pool_->bytes_in_graphs -= hold->bytes_;
    reclaimer->retire(std::move(hold));
  });
  return hold;
}

Workspace GraphHold::keep(SharedWorkspace workspace) {
  const uint64_t size = workspace->size;
  workspaces_.push_back(std::move(workspace));
  bytes_ += size;
  pool_->bytes_in_graphs += size;
  return *workspaces_.back();
}

Workspace GraphHold::workspace_for(const platform::cuda::Capture& capture) const {
  return !workspaces_.empty() && capture.comes_after(last_use_) ? *workspaces_.back() : Workspace{};
}

}  // namespace aicf::core
