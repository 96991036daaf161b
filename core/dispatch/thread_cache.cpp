#include "core/dispatch/thread_cache.hpp"

#include <algorithm>
#include <utility>

namespace aicf::core {
namespace {

/// A thread that captures on more streams than this at once takes more workspace than it needs.
constexpr size_t kRememberedCaptures = 64;

struct OwnCache {
  uint64_t owner_id;
  std::shared_ptr<ThreadCache> local;
};

// A plain pointer, so that a call from a destructor that runs late at a thread's end still works.
thread_local std::vector<OwnCache>* own_caches = nullptr;

/// Stirs a list's first tensor into a hash, if its dtype and shape can be read.
uint64_t stir_in_first(uint64_t hash, const TensorDesc* const* tensors, uint32_t count) {
  const TensorDesc* first = count != 0 && tensors != nullptr ? tensors[0] : nullptr;
  if (first == nullptr || first->struct_size < AICF_TENSOR_DESC_SIZE || first->shape == nullptr) {
    return hash;
  }
  hash = (hash + static_cast<uint64_t>(first->dtype)) * kGoldenRatio;
  for (int i = 0; i < first->ndim; ++i) {
    hash = (hash + static_cast<uint64_t>(first->shape[i])) * kGoldenRatio;
  }
  return hash;
}

bool is_own(const ThreadCache& local) {
  return own_caches != nullptr && std::ranges::any_of(*own_caches, [&](const OwnCache& own) {
           return own.local.get() == &local;
         });
}

std::atomic<uint64_t> next_owner_id = 0;

}  // namespace

[[gnu::hot]] ReadyCall*& ThreadCache::lookalike_of(const AicfRequest& request) {
  uint64_t glance = static_cast<unsigned char>(request.op[0]);
  glance = stir_in_first(glance, request.inputs, request.num_inputs);
  glance = stir_in_first(glance, request.outputs, request.num_outputs);
  return lookalikes_[glance >> (64 - kGlanceBits)];
}

[[gnu::hot]] ReadyCall* ThreadCache::guess_by_looks(const AicfRequest& request) {
  ReadyCall* call = lookalike_of(request);
  if (call == nullptr || !call->was_made_for(request.variant) || !call->try_take(request))
    return nullptr;
  return &follow_last(*call);
}

ReadyCall* ThreadCache::find(const CallKey& key, const AicfRequest& request) {
  const DispatchPlan* plan = plans_.find(key);
  return plan != nullptr ? lookalike_of(request) = &follow_last(calls_.at(plan)) : nullptr;
}

ReadyCall& ThreadCache::add(SharedPlan plan, const AicfRequest& request) {
  const DispatchPlan* added = plan.get();
  const auto call = calls_.try_emplace(added, *added).first;
  try {
    plans_.insert(std::move(plan));
  } catch (...) {
    calls_.erase(call);
    throw;
  }
  lookalike_of(request) = &call->second;
  return follow_last(call->second);
}

ReadyCall& ThreadCache::follow_last(ReadyCall& call) {
  if (last_ != nullptr) last_->successor = &call;
  last_ = &call;
  return call;
}

void ThreadCache::catch_up(std::shared_ptr<const Registry> registry, uint64_t new_epoch) {
  registry_ = std::move(registry);
  for (const SharedPlan& dropped : plans_.take_dropped()) calls_.erase(dropped.get());
  for (auto& [plan, call] : calls_) call.start_afresh();
  lookalikes_ = {};
  last_ = nullptr;
  epoch = new_epoch;
}

Lease ThreadCache::use_workspace(const Destination& destination) {
  const auto found = std::ranges::find(workspaces_, destination, &Kept::destination);
  if (found == workspaces_.end()) return {};
  found->used = true;
  return {*found->workspace, found->last_use.get()};
}

void ThreadCache::add_workspace(const Destination& destination, SharedWorkspace workspace) {
  const Device& device = *destination.device;
  auto last_use = device.is_gpu() ? std::make_unique<Fence>(device) : nullptr;
  workspaces_.push_back({destination, std::move(workspace), std::move(last_use)});
  workspace_bytes += workspaces_.back().workspace->size;
}

void ThreadCache::retire(Kept& kept, Reclaimer& reclaimer) {
  workspace_bytes -= kept.workspace->size;
  if (kept.last_use) reclaimer.retire(std::move(kept.workspace), std::move(kept.last_use));
  kept.workspace = nullptr;
}

void ThreadCache::retire_workspace(const Destination& destination, Reclaimer& reclaimer) {
  const auto found = std::ranges::find(workspaces_, destination, &Kept::destination);
  if (found == workspaces_.end()) return;
  retire(*found, reclaimer);
  workspaces_.erase(found);
}

void ThreadCache::retire_idle_workspaces(std::chrono::milliseconds idle_time,
                                         Reclaimer& reclaimer) {
  const auto now = std::chrono::steady_clock::now();
  for (Kept& kept : workspaces_) {
    if (std::exchange(kept.used, false)) kept.idle_since = now;
    if (now - kept.idle_since >= idle_time) retire(kept, reclaimer);
  }
  std::erase_if(workspaces_, [](const Kept& kept) { return kept.workspace == nullptr; });
}

std::weak_ptr<GraphHold>& ThreadCache::graph_hold(uint64_t capture_id, Stream stream) {
  for (Captured& captured : captures_) {
    if (captured.capture_id == capture_id && captured.stream == stream) return captured.hold;
  }
  if (captures_.size() == kRememberedCaptures) captures_.erase(captures_.begin());
  return captures_.emplace_back(Captured{capture_id, stream}).hold;
}

void ThreadCache::close(Reclaimer& reclaimer) {
  if (is_lost) return;
  retire_idle_workspaces({}, reclaimer);
  last_ = nullptr;
  calls_.clear();
  plans_ = {};
  captures_ = {};
  registry_ = nullptr;
  is_closed = true;
}

ThreadCaches::ThreadCaches()
    : id_(++next_owner_id),
      fork_hook_(platform::Hook::Event::kInForkedChild, [this] { after_fork(); }) {}

constinit thread_local ThreadCaches::Recent ThreadCaches::recent_{};

EnteredCache ThreadCaches::enter_another() {
  if (own_caches == nullptr) {
    own_caches = new std::vector<OwnCache>;
    platform::at_thread_end([caches = own_caches] {
      recent_ = {};
      own_caches = nullptr;
      for (const OwnCache& own : *caches) own.local->has_thread = false;
      delete caches;
    });
  }
  const auto own = std::ranges::find_if(*own_caches, [&](const OwnCache& candidate) {
    return candidate.owner_id == id_ && candidate.local->try_enter();
  });
  EnteredCache local = own != own_caches->end() ? EnteredCache(own->local.get()) : adopt_or_make();
  recent_ = {id_, local.get()};
  return local;
}

EnteredCache ThreadCaches::adopt_or_make() {
  std::erase_if(*own_caches, [](const OwnCache& own) { return own.local->is_closed.load(); });

  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(
      thread_caches_, [](const auto& local) { return !local->has_thread && local->try_enter(); });
  if (found == thread_caches_.end()) {
    found = thread_caches_.insert(found, std::make_shared<ThreadCache>());
    static_cast<void>((*found)->try_enter());
  }
  EnteredCache entered(found->get());
  own_caches->push_back({id_, *found});
  entered->has_thread = true;
  return entered;
}

std::vector<std::shared_ptr<ThreadCache>> ThreadCaches::all() const {
  const std::scoped_lock lock(mutex_);
  return thread_caches_;
}

uint64_t ThreadCaches::stuck_bytes(const ThreadCache& current) const {
  uint64_t bytes = 0;
  for (const auto& local : all()) {
    const bool in_outer_call = local.get() != &current && is_own(*local) && local->is_entered();
    if (local->is_lost || in_outer_call) bytes += local->workspace_bytes;
  }
  return bytes;
}

void ThreadCaches::after_fork() {
  for (const auto& local : thread_caches_) {
    if (local->is_entered()) local->is_lost = true;
    if (!is_own(*local)) local->has_thread = false;
    local->wants_tidying = true;  // which restarts the reclaimer
  }
}

}  // namespace aicf::core
