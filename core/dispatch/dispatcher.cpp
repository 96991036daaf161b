#include "core/dispatch/dispatcher.hpp"

#include <aicf/sdk/call.hpp>

#include "core/cuda/capture.hpp"
#include "core/deferred.hpp"
#include "core/gpu_plugin.hpp"

namespace aicf::core {
namespace {

constexpr int kTicksPerIdleTime = 8;
/// With more old builds loaded than this, a reload does not leave their plans to the janitor.
constexpr size_t kMaxOutgoingPlugins = 8;

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<const Registry> registry, const SelectionPolicy& policy,
                       const ContextOptions& options, const Log& log)
    : recorder_(options.record_file.empty() ? nullptr
                                            : std::make_unique<Recorder>(options.record_file, log)),
      janitor_(std::make_shared<Janitor>(options.idle_time / kTicksPerIdleTime,
                                         [this] { return do_chores(); })),
      workspaces_(std::make_shared<WorkspacePool>(policy.workspace_limit, options.allocator),
                  lanes_, *janitor_, options.idle_time),
      planner_(policy, log, janitor_, recorder_.get()),
      cache_(options.plan_capacity,
             [this] {
               ++epoch_;
               janitor_->wake();
             }),
      registry_(std::move(registry)) {
  note_plugins_of(*registry_);
}

Dispatcher::~Dispatcher() {
  janitor_->close([this] {
    cache_.drop([](const Plan&) { return true; });
    for (const auto& lane : lanes_.all()) lane->close(*janitor_);
  });
  registry_ = nullptr;
  outgoing_.clear();
  janitor_->leave_nothing_behind();
}

void Dispatcher::note_plugins_of(const Registry& registry) {
  for (const auto& plugin : registry.plugins()) {
    if (ends_with_its_context(*plugin)) janitor_->frees_deferred = true;
  }
}

void Dispatcher::free_unused() {
  for (const auto& lane : lanes_.all()) {
    if (lane->is_lost || !lane->try_enter()) continue;
    const EnteredLane entered(lane.get());
    tidy(*lane);
  }
  workspaces_.take_back_all();
  deferred::free_all();  // the plans, which hold their plugins
  outgoing_.end_unused();
  deferred::free_all();
}

std::shared_ptr<const Registry> Dispatcher::registry() const {
  const std::scoped_lock lock(registry_mutex_);
  return registry_;
}

[[gnu::hot]] std::string_view Dispatcher::run(const AicfRequest& request) {
  const EnteredLane lane = lanes_.enter();
  if (is_behind(*lane) || lane->wants_tidying.load(std::memory_order_relaxed)) [[unlikely]] {
    after_fork_.run_if_due();  // a fork leaves every lane wanting to be tidied
    tidy(*lane);
  }
  ReadyCall* call = lane->guess_by_sequence(request);
  if (call == nullptr) [[unlikely]] {
    call = lane->guess_by_looks(request);
    if (call == nullptr) return run_by_key(*lane, request);
  }
  call->plan().mark_used();
  if (call->workspace_size() != 0 || !call->is_clear_to_launch(request.stream)) [[unlikely]] {
    return launch(*lane, *call, request);
  }
  call->launch(request.stream, nullptr);
  return call->variant_id();
}

[[gnu::noinline]] std::string_view Dispatcher::run_by_key(Lane& lane, const AicfRequest& request) {
  const RequestView view(*lane.registry().op(request.op), request);
  const CallKey key(view, forced_variant(request));
  if (ReadyCall* call = lane.find(key, request)) {
    call->plan().mark_used();
    call->take(view);
    return launch(lane, *call, request);
  }

  const SharedPlan plan = cache_.find_or_make(key, [&] {
    SharedPlan made = planner_.make_plan(lane.registry(), request, key, Planner::Data::kReal);
    if (registry().get() != &lane.registry()) made->dropped = true;  // a reload came between
    return made;
  });
  ReadyCall& call = lane.add(plan, request);
  if (plan->dropped) {  // it serves this call alone
    lane.epoch = 0;
    janitor_->wake();
  }
  call.take(view);
  const std::string_view variant = launch(lane, call, request);
  if (recorder_) janitor_->wake();
  return variant;
}

std::string_view Dispatcher::run_after_reset(Lane& lane, const AicfRequest& request) {
  cache_.drop([](const Plan& plan) { return plan.predates_reset(); });
  lane.epoch = 0;
  tidy(lane);
  return run_by_key(lane, request);
}

[[gnu::noinline]] std::string_view Dispatcher::launch(Lane& lane, ReadyCall& call,
                                                      const AicfRequest& request) {
  const Plan& plan = call.plan();
  if (plan.prepared() == nullptr) return {};
  const DeviceScope scope(plan.device(), request.stream);
  if (plan.predates_reset()) return run_after_reset(lane, request);
  const Device& device = scope.device();
  const auto plan_for_partition = [&](Problem problem) {
    return planner_.remake(lane.registry(), plan, std::move(problem));
  };
  ReadyCall& serving = device.is_partition() ? call.on(device, plan_for_partition) : call;
  plan.record_call();
  if (device.is_gpu() && cuda::is_capturing(request.stream)) {
    launch_in_capture(lane, serving, request.stream);
  } else {
    launch_on_stream(lane, serving, request.stream);
  }
  return serving.variant_id();
}

void Dispatcher::launch_on_stream(Lane& lane, ReadyCall& call, Stream stream) {
  const uint64_t size = call.workspace_size();
  void* lent = size != 0 && lender_ != nullptr ? lender_(size, std::nullopt) : nullptr;
  if (size == 0 || lent != nullptr) return call.launch(stream, lent);

  // The stream may be destroyed by the time that the workspace is freed, so the fence is moved now,
  // even by a launch that fails halfway.
  const Lease lease = workspaces_.for_stream(lane, call.plan().device(), stream, size);
  const auto record = [stream](const Fence* fence) { fence->record(stream); };
  const std::unique_ptr<const Fence, decltype(record)> afterwards(lease.last_use, record);
  call.launch(stream, lease.workspace.data);
}

void Dispatcher::launch_in_capture(Lane& lane, ReadyCall& call, Stream stream) {
  const cuda::Capture capture(stream);
  std::shared_ptr<GraphHold> hold = lane.graph_hold(capture.id(), stream).lock();
  if (hold == nullptr) {
    hold = GraphHold::attach(capture, janitor_, workspaces_.pool());
    lane.graph_hold(capture.id(), stream) = hold;
  }
  hold->keep(call.plan());

  const uint64_t size = call.workspace_size();
  void* lent = nullptr;
  if (size != 0 && lender_ != nullptr) {
    const cuda::RelaxedCapture relaxed;
    lent = lender_(size, capture.id());
  }
  if (size == 0 || lent != nullptr) return call.launch(stream, lent);

  Workspace workspace = hold->workspace_for(capture);
  if (workspace.size < size) {
    workspace =
        hold->keep(workspaces_.allocate(lane, call.plan().device(), stream, size, workspace.size));
  }
  call.launch(stream, workspace.data);
  hold->note_use(cuda::Capture(stream));
}

std::unique_ptr<AicfPlan> Dispatcher::make_explicit_plan(const AicfRequest& request) {
  after_fork_.run_if_due();
  const std::shared_ptr<const Registry> snapshot = registry();
  const CallKey key(RequestView(*snapshot->op(request.op), request), {});
  SharedPlan plan = planner_.make_plan(*snapshot, request, key, Planner::Data::kStandIns);
  if (recorder_) janitor_->wake();
  return std::make_unique<AicfPlan>(std::move(plan), janitor_);
}

void Dispatcher::reconsider(const std::string& class_key) {
  const std::scoped_lock turn(rethink_turn_);
  const std::shared_ptr<const Registry> snapshot = registry();
  cache_.drop([&](const Plan& plan) {
    return (class_key.empty() || plan.problem().class_key() == class_key) &&
           planner_.would_change(*snapshot, plan);
  });
}

void Dispatcher::drop_barred() {
  const std::shared_ptr<const Registry> snapshot = registry();
  cache_.drop([&](const Plan& plan) { return planner_.is_barred(*snapshot, plan); });
  ++epoch_;  // lanes alone hold the plans for green contexts
}

void Dispatcher::publish(std::shared_ptr<const Registry> next) {
  {
    const std::scoped_lock turn(rethink_turn_);
    const std::shared_ptr<const Registry> last = registry();
    planner_.forget_failures();
    const std::vector<SharedPlan> successors = successors_under(*next);
    note_plugins_of(*next);
    outgoing_.add(*last, *next);
    {
      const std::scoped_lock lock(registry_mutex_);
      registry_ = next;
    }
    cache_.drop([&](const Plan& plan) { return planner_.would_change(*next, plan); }, successors);
    ++epoch_;
  }
  drop_barred();  // a bar from meanwhile could not reach the successors
  janitor_->wake();
  outgoing_.end_unused();
  if (outgoing_.size() <= kMaxOutgoingPlugins) return;
  janitor_->collect();
  outgoing_.end_unused();
}

// Preparing may compile a kernel, which no call should wait for while the old plan can serve.
std::vector<SharedPlan> Dispatcher::successors_under(const Registry& next) {
  std::vector<SharedPlan> successors;
  for (const SharedPlan& plan : cache_.plans()) {
    const bool keeps_its_key =
        next.find_op(plan->problem().op().name()) == plan->problem().shared_op();
    if (!keeps_its_key || !planner_.would_change(next, *plan)) continue;
    // If there is none, the next call of the problem will say why.
    sdk::guarded(nullptr, 0, [&] { successors.push_back(planner_.remake(next, *plan)); });
  }
  // Verifying a new build on one problem may have barred it for the earlier ones.
  std::erase_if(successors,
                [&](const SharedPlan& plan) { return planner_.is_barred(next, *plan); });
  return successors;
}

void Dispatcher::tidy(Lane& lane) {
  if (is_behind(lane)) {
    const uint64_t epoch = epoch_;  // first, so that what is dropped from now on is caught later
    lane.catch_up(registry(), epoch);
  }
  if (!lane.wants_tidying.exchange(after_fork_.is_due())) return;
  workspaces_.trim(lane);
  if (recorder_ || lane.workspace_bytes != 0)
    janitor_->wake();  // it may not be running, after a fork
}

// A lane is asked to tidy itself at its next call. If it has not by the next tick, its thread is
// idle, and it is done for it.
bool Dispatcher::do_chores() {
  if (recorder_) recorder_->flush_if_cheap();
  bool more = recorder_ != nullptr;
  for (const auto& lane : lanes_.all()) {
    if (lane->is_lost || (!is_behind(*lane) && lane->workspace_bytes == 0)) continue;
    more = true;
    if (!lane->wants_tidying.exchange(true) || !lane->try_enter()) continue;
    const EnteredLane entered(lane.get());
    tidy(*lane);
  }
  outgoing_.end_unused();
  return more || outgoing_.size() != 0;
}

}  // namespace aicf::core
