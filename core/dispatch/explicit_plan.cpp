#include "core/dispatch/explicit_plan.hpp"

#include <fmt/core.h>

#include "core/dispatch/graph_hold.hpp"
#include "core/dispatch/planner.hpp"
#include "formats/error.hpp"
#include "platform/cuda/capture.hpp"

using namespace aicf::core;

AicfPlan::AicfPlan(SharedPlan plan, std::shared_ptr<Reclaimer> reclaimer)
    : plan_(std::move(plan)), reclaimer_(std::move(reclaimer)) {
  seats_[0].call = std::make_unique<ReadyCall>(*plan_);
}

AicfPlan::~AicfPlan() {
  for (Seat& seat : seats_) seat.call = nullptr;
  plan_ = nullptr;
  // With the context gone, a program's last release should leave nothing behind.
  if (reclaimer_->is_closed()) reclaimer_->leave_nothing_behind();
}

[[gnu::hot]] void AicfPlan::launch(const AicfRequest& request, void* workspace,
                                   uint64_t workspace_size) const {
  for (Seat& seat : seats_) {
    if (seat.taken.exchange(true, std::memory_order_acquire)) [[unlikely]]
      continue;
    const std::unique_ptr<Seat, StandUp> taken(&seat);
    if (seat.call == nullptr) [[unlikely]]
      seat.call = std::make_unique<ReadyCall>(*plan_);
    return launch(*seat.call, request, workspace, workspace_size);
  }
  launch(*std::make_unique<ReadyCall>(*plan_), request, workspace, workspace_size);
}

[[gnu::hot]] void AicfPlan::launch(ReadyCall& call, const AicfRequest& request, void* workspace,
                                   uint64_t workspace_size) const {
  if (!call.try_take(request)) [[unlikely]]
    take_by_key(call, request);
  if (call.workspace_size() != 0) check_workspace(workspace, workspace_size);
  if (!call.is_clear_to_launch(request.stream)) [[unlikely]] {
    return launch_with_care(call, request.stream, workspace, workspace_size);
  }
  call.launch(request.stream, workspace);
}

void AicfPlan::take_by_key(ReadyCall& call, const AicfRequest& request) const {
  const Op& op = plan_->problem().op();
  if (op.name() != request.op) {
    aicf::formats::reject("the plan is for {}, not {}", op.name(), request.op);
  }
  const RequestView view(op, request);
  if (!CallKey(view, {}).fits(plan_->key())) check_same_problem(request);
  call.take(view);
}

void AicfPlan::launch_with_care(ReadyCall& call, aicf::Stream stream, void* workspace,
                                uint64_t workspace_size) const {
  if (plan_->prepared() == nullptr) return;
  const DeviceScope scope(plan_->device(), stream);
  const Device& device = scope.device();
  if (plan_->predates_reset()) {
    throw aicf::base::Error(AICF_ERROR,
                            device.name() + " was reset after the plan was made; make a new plan");
  }
  ReadyCall* serving = &call;
  if (device.is_partition()) {
    serving = &call.on(device, [&](Problem part) { return plan_for_partition(std::move(part)); });
    // The caller sized the workspace for the whole GPU's plan, which may still run.
    if (serving->workspace_size() > (call.workspace_size() != 0 ? workspace_size : 0)) {
      serving = &call;
    }
  }
  if (device.is_gpu() && aicf::platform::cuda::is_capturing(stream)) {
    GraphHold::attach(aicf::platform::cuda::Capture(stream), reclaimer_, nullptr)
        ->keep(serving->plan());
  }
  plan_->record_call();
  serving->launch(stream, workspace);
}

SharedPlan AicfPlan::plan_for_partition(Problem problem) const {
  const LoadedVariant& variant = plan_->prepared()->variant();
  if (!variant.fit(problem)) return nullptr;
  Selection selection;
  selection.call_flags = plan_->call_flags();
  selection.prepared = std::make_unique<Prepared>(variant, problem, selection.call_flags);
  return share(std::make_unique<DispatchPlan>(*plan_, std::move(problem), std::move(selection)),
               reclaimer_);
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
