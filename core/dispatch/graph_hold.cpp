#include "core/dispatch/graph_hold.hpp"

namespace aicf::core {

std::shared_ptr<GraphHold> GraphHold::attach(const cuda::Capture& capture, const Device& device,
                                             std::shared_ptr<Janitor> janitor,
                                             std::shared_ptr<WorkspacePool> pool) {
  auto hold = std::make_shared<GraphHold>();
  hold->pool_ = std::move(pool);
  capture.when_destroyed([hold, &device, janitor = std::move(janitor)]() mutable {
    if (hold->bytes_ != 0) hold->pool_->bytes_in_graphs -= hold->bytes_;
    janitor->retire(device, std::move(hold));
  });
  return hold;
}

void GraphHold::keep(SharedWorkspace workspace) {
  const uint64_t size = workspace->size;
  workspaces_.push_back(std::move(workspace));
  bytes_ += size;
  pool_->bytes_in_graphs += size;
}

}  // namespace aicf::core
