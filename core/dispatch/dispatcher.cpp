#include "core/dispatch/dispatcher.hpp"

#include <aicf/base/error.hpp>

#include "core/model/deferred.hpp"
#include "core/model/gpu_plugin.hpp"
#include "platform/cuda/capture.hpp"

namespace aicf::core {
namespace {

constexpr int kTicksPerIdleTime = 8;
/// With more old builds loaded than this, a reload does not leave their plans to the reclaimer.
constexpr size_t kMaxOutgoingPlugins = 8;

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<const Registry> registry, const SelectionPolicy& policy,
                       const DispatchOptions& options, const Log& log)
    : recorder_(options.record_file.empty() ? nullptr
                                            : std::make_unique<Recorder>(options.record_file, log)),
      reclaimer_(std::make_shared<Reclaimer>(options.idle_time / kTicksPerIdleTime,
                                             [this] { return do_chores(); })),
      workspaces_(std::make_shared<WorkspacePool>(policy.workspace_limit, options.allocator),
                  thread_caches_, *reclaimer_, options.idle_time),
      planner_(policy, log, reclaimer_, recorder_.get()),
      cache_(options.plan_capacity,
             [this] {
               ++epoch_;
               reclaimer_->wake();
             }),
      registry_(std::move(registry)) {
  note_plugins_of(*registry_);
}

Dispatcher::~Dispatcher() {
  reclaimer_->close([this] {
    cache_.drop([](const DispatchPlan&) { return true; });
    for (const auto& local : thread_caches_.all()) local->close(*reclaimer_);
  });
  registry_ = nullptr;
  outgoing_.clear();
  reclaimer_->leave_nothing_behind();
}

void Dispatcher::note_plugins_of(const Registry& registry) {
  for (const auto& plugin : registry.plugins()) {
    if (ends_with_its_context(*plugin)) reclaimer_->frees_deferred = true;
  }
}

void Dispatcher::free_unused() {
  for (const auto& local : thread_caches_.all()) {
    if (local->is_lost || !local->try_enter()) continue;
    const EnteredCache entered(local.get());
    tidy(*local);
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
  const EnteredCache local = thread_caches_.enter();
  if (is_behind(*local) || local->wants_tidying.load(std::memory_order_relaxed)) [[unlikely]] {
    after_fork_.run_if_due();  // a fork leaves every thread cache wanting to be tidied
    tidy(*local);
  }
  ReadyCall* call = local->guess_by_sequence(request);
  if (call == nullptr) [[unlikely]] {
    call = local->guess_by_looks(request);
    if (call == nullptr) return run_by_key(*local, request);
  }
  call->plan().mark_used();
  if (call->workspace_size() != 0 || !call->is_clear_to_launch(request.stream)) [[unlikely]] {
    return launch(*local, *call, request);
  }
  call->launch(request.stream, nullptr);
  return call->variant_id();
}

[[gnu::noinline]] std::string_view Dispatcher::run_by_key(ThreadCache& local,
                                                          const AicfRequest& request) {
  const RequestView view(*local.registry().op(request.op), request);
  const CallKey key(view, forced_variant(request));
  if (ReadyCall* call = local.find(key, request)) {
    call->plan().mark_used();
    call->take(view);
    return launch(local, *call, request);
  }

  const SharedPlan plan = cache_.find_or_make(key, [&] {
    SharedPlan made = planner_.make_plan(local.registry(), request, key, Planner::Data::kReal);
    if (registry().get() != &local.registry()) made->dropped = true;  // a reload came between
    return made;
  });
  ReadyCall& call = local.add(plan, request);
  if (plan->dropped) {  // it serves this call alone
    local.epoch = 0;
    reclaimer_->wake();
  }
  call.take(view);
  const std::string_view variant = launch(local, call, request);
  if (recorder_) reclaimer_->wake();
  return variant;
}

std::string_view Dispatcher::run_after_reset(ThreadCache& local, const AicfRequest& request) {
  cache_.drop([](const DispatchPlan& plan) { return plan.predates_reset(); });
  local.epoch = 0;
  tidy(local);
  return run_by_key(local, request);
}

[[gnu::noinline]] std::string_view Dispatcher::launch(ThreadCache& local, ReadyCall& call,
                                                      const AicfRequest& request) {
  const DispatchPlan& plan = call.plan();
  if (plan.prepared() == nullptr) return {};
  const DeviceScope scope(plan.device(), request.stream);
  if (plan.predates_reset()) return run_after_reset(local, request);
  const Device& device = scope.device();
  const auto plan_for_partition = [&](Problem problem) {
    return planner_.remake(local.registry(), plan, std::move(problem));
  };
  ReadyCall& serving = device.is_partition() ? call.on(device, plan_for_partition) : call;
  plan.record_call();
  if (device.is_gpu() && platform::cuda::is_capturing(request.stream)) {
    launch_in_capture(local, serving, request.stream);
  } else {
    launch_on_stream(local, serving, request.stream);
  }
  return serving.variant_id();
}

void Dispatcher::launch_on_stream(ThreadCache& local, ReadyCall& call, Stream stream) {
  const uint64_t size = call.workspace_size();
  void* lent = size != 0 && lender_ != nullptr ? lender_(size, std::nullopt) : nullptr;
  if (size == 0 || lent != nullptr) return call.launch(stream, lent);

  // The stream may be destroyed by the time that the workspace is freed, so the fence is moved now,
  // even by a launch that fails halfway.
  const Lease lease = workspaces_.for_stream(local, call.plan().device(), stream, size);
  const auto record = [stream](const Fence* fence) { fence->record(stream); };
  const std::unique_ptr<const Fence, decltype(record)> afterwards(lease.last_use, record);
  call.launch(stream, lease.workspace.data);
}

void Dispatcher::launch_in_capture(ThreadCache& local, ReadyCall& call, Stream stream) {
  const platform::cuda::Capture capture(stream);
  std::shared_ptr<GraphHold> hold = local.graph_hold(capture.id(), stream).lock();
  if (hold == nullptr) {
    hold = GraphHold::attach(capture, reclaimer_, workspaces_.pool());
    local.graph_hold(capture.id(), stream) = hold;
  }
  hold->keep(call.plan());

  const uint64_t size = call.workspace_size();
  void* lent = nullptr;
  if (size != 0 && lender_ != nullptr) {
    const platform::cuda::RelaxedCapture relaxed;
    lent = lender_(size, capture.id());
  }
  if (size == 0 || lent != nullptr) return call.launch(stream, lent);

  Workspace workspace = hold->workspace_for(capture);
  if (workspace.size < size) {
    workspace =
        hold->keep(workspaces_.allocate(local, call.plan().device(), stream, size, workspace.size));
  }
  call.launch(stream, workspace.data);
  hold->note_use(platform::cuda::Capture(stream));
}

std::unique_ptr<AicfPlan> Dispatcher::make_explicit_plan(const AicfRequest& request) {
  after_fork_.run_if_due();
  const std::shared_ptr<const Registry> snapshot = registry();
  const CallKey key(RequestView(*snapshot->op(request.op), request), {});
  SharedPlan plan = planner_.make_plan(*snapshot, request, key, Planner::Data::kStandIns);
  if (recorder_) reclaimer_->wake();
  return std::make_unique<AicfPlan>(std::move(plan), reclaimer_);
}

void Dispatcher::reconsider(const std::string& class_key) {
  const std::scoped_lock turn(rethink_turn_);
  const std::shared_ptr<const Registry> snapshot = registry();
  cache_.drop([&](const DispatchPlan& plan) {
    const Problem& problem = plan.problem();
    const bool is_covered = class_key.empty() || problem.class_key() == class_key ||
                            problem.stand_in_class_key() == class_key;
    return is_covered && planner_.would_change(*snapshot, plan);
  });
}

void Dispatcher::drop_barred() {
  const std::shared_ptr<const Registry> snapshot = registry();
  cache_.drop([&](const DispatchPlan& plan) { return planner_.is_barred(*snapshot, plan); });
  ++epoch_;  // thread caches alone hold the plans for green contexts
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
    cache_.drop([&](const DispatchPlan& plan) { return planner_.would_change(*next, plan); },
                successors);
    ++epoch_;
  }
  drop_barred();  // a bar from meanwhile could not reach the successors
  reclaimer_->wake();
  outgoing_.end_unused();
  if (outgoing_.size() <= kMaxOutgoingPlugins) return;
  reclaimer_->collect();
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
    base::guarded(nullptr, 0, [&] { successors.push_back(planner_.remake(next, *plan)); });
  }
  // Verifying a new build on one problem may have barred it for the earlier ones.
  std::erase_if(successors,
                [&](const SharedPlan& plan) { return planner_.is_barred(next, *plan); });
  return successors;
}

void Dispatcher::tidy(ThreadCache& local) {
  if (is_behind(local)) {
    const uint64_t epoch = epoch_;  // first, so that what is dropped from now on is caught later
    local.catch_up(registry(), epoch);
  }
  if (!local.wants_tidying.exchange(after_fork_.is_due())) return;
  workspaces_.trim(local);
  if (recorder_ || local.workspace_bytes != 0)
    reclaimer_->wake();  // it may not be running, after a fork
}

// A thread cache is asked to tidy itself at its next call. If it has not by the next tick, its
// thread is idle, and it is done for it.
bool Dispatcher::do_chores() {
  if (recorder_) recorder_->flush_if_cheap();
  bool more = recorder_ != nullptr;
  for (const auto& local : thread_caches_.all()) {
    if (local->is_lost || (!is_behind(*local) && local->workspace_bytes == 0)) continue;
    more = true;
    if (!local->wants_tidying.exchange(true) || !local->try_enter()) continue;
    const EnteredCache entered(local.get());
    tidy(*local);
  }
  outgoing_.end_unused();
  return more || outgoing_.size() != 0;
}

}  // namespace aicf::core
