#include "core/dispatch/graph_hold.hpp"

namespace aicf::core {

std::shared_ptr<GraphHold> GraphHold::attach(const cuda::Capture& capture,
                                             std::shared_ptr<Janitor> janitor,
                                             std::shared_ptr<WorkspacePool> pool) {
  auto hold = std::make_shared<GraphHold>();
  hold->pool_ = std::move(pool);
  capture.when_destroyed([hold, janitor = std::move(janitor)]() mutable {
    if (hold->bytes_ != 0) hold->pool_->bytes_in_graphs -= hold->bytes_;
    janitor->retire(std::move(hold));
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

Workspace GraphHold::workspace_for(const cuda::Capture& capture) const {
  return !workspaces_.empty() && capture.comes_after(last_use_) ? *workspaces_.back() : Workspace{};
}

}  // namespace aicf::core
