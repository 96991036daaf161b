#include "core/dispatch/explicit_plan.hpp"

#include <fmt/core.h>

#include "core/cuda/capture.hpp"
#include "core/dispatch/graph_hold.hpp"
#include "formats/error.hpp"

using namespace aicf::core;

AicfPlan::~AicfPlan() {
  plan_ = nullptr;
  if (janitor_->is_closed())
    janitor_->collect();  // so that a program's last release leaves nothing
}

void AicfPlan::launch(const AicfRequest& request, void* workspace, uint64_t workspace_size) const {
  Addresses addresses;
  if (!plan_->recognises(request, addresses)) admit(request, addresses);
  if (plan_->prepared() == nullptr) return;
  if (plan_->workspace_size() != 0) check_workspace(workspace, workspace_size);

  const Device& device = plan_->device();
  const DeviceScope scope(device);
  if (device.is_gpu() && cuda::is_capturing(request.stream)) {
    GraphHold::attach(cuda::Capture(request.stream), device, janitor_, nullptr)->keep(*plan_);
  }
  plan_->launch(request, addresses, workspace, workspace_size);
}

void AicfPlan::admit(const AicfRequest& request, Addresses& addresses) const {
  const Op& op = plan_->problem().op();
  if (!op.is_named(request.op)) {
    aicf::formats::reject("the plan is for {}, not {}", op.name(), request.op);
  }
  const RequestView view(op, request);
  if (!CallKey(view, {}).fits(plan_->key())) check_same_problem(request);
  plan_->admit(view, addresses);
}

void AicfPlan::check_workspace(const void* workspace, uint64_t size) const {
  const Op& op = plan_->problem().op();
  if (workspace == nullptr || size < plan_->workspace_size()) {
    refuse(op, fmt::format("the plan needs {} bytes of workspace, and was given {}",
                           plan_->workspace_size(), workspace == nullptr ? 0 : size));
  }
  if (alignment_of(workspace) != AICF_MAX_ALIGNMENT) {
    refuse(op, "the workspace is not aligned to 256 bytes");
  }
}

// Keys also differ in what means nothing, such as the address of a tensor without elements.
void AicfPlan::check_same_problem(const AicfRequest& request) const {
  const Problem& planned = plan_->problem();
  const Problem given = Problem::of(planned.shared_op(), request);
  if (given.key() == planned.key() && &given.device() == &planned.device()) return;
  const auto spell = [](const Problem& problem) {
    return aicf::formats::to_string(problem.spec()) + " on " + problem.device().name();
  };
  aicf::formats::reject("the call does not fit the plan\n  plan   {}\n  call   {}", spell(planned),
                        spell(given));
}
