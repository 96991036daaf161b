#include "core/dispatch/lane.hpp"

#include <algorithm>
#include <utility>

namespace aicf::core {
namespace {

/// A thread that captures on more streams than this at once takes more workspace than it needs.
constexpr size_t kRememberedCaptures = 64;

struct OwnLane {
  uint64_t lanes_id;
  std::shared_ptr<Lane> lane;
};

// A plain pointer, so that a call from a destructor that runs late at a thread's end still works.
thread_local std::vector<OwnLane>* own_lanes = nullptr;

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

bool is_own(const Lane& lane) {
  return own_lanes != nullptr && std::ranges::any_of(*own_lanes, [&](const OwnLane& own) {
           return own.lane.get() == &lane;
         });
}

std::atomic<uint64_t> next_lanes_id = 0;

}  // namespace

[[gnu::hot]] ReadyCall*& Lane::lookalike_of(const AicfRequest& request) {
  uint64_t glance = static_cast<unsigned char>(request.op[0]);
  glance = stir_in_first(glance, request.inputs, request.num_inputs);
  glance = stir_in_first(glance, request.outputs, request.num_outputs);
  return lookalikes_[glance >> (64 - kGlanceBits)];
}

[[gnu::hot]] ReadyCall* Lane::guess_by_looks(const AicfRequest& request) {
  ReadyCall* call = lookalike_of(request);
  if (call == nullptr || !call->was_made_for(request.variant) || !call->try_take(request))
    return nullptr;
  return &follow_last(*call);
}

ReadyCall* Lane::find(const CallKey& key, const AicfRequest& request) {
  const Plan* plan = plans_.find(key);
  return plan != nullptr ? lookalike_of(request) = &follow_last(calls_.at(plan)) : nullptr;
}

ReadyCall& Lane::add(SharedPlan plan, const AicfRequest& request) {
  const Plan* added = plan.get();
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

ReadyCall& Lane::follow_last(ReadyCall& call) {
  if (last_ != nullptr) last_->successor = &call;
  last_ = &call;
  return call;
}

void Lane::catch_up(std::shared_ptr<const Registry> registry, uint64_t new_epoch) {
  registry_ = std::move(registry);
  for (const SharedPlan& dropped : plans_.take_dropped()) calls_.erase(dropped.get());
  for (auto& [plan, call] : calls_) call.start_afresh();
  lookalikes_ = {};
  last_ = nullptr;
  epoch = new_epoch;
}

Lease Lane::use_workspace(const Destination& destination) {
  const auto found = std::ranges::find(workspaces_, destination, &Kept::destination);
  if (found == workspaces_.end()) return {};
  found->used = true;
  return {*found->workspace, found->last_use.get()};
}

void Lane::add_workspace(const Destination& destination, SharedWorkspace workspace) {
  const Device& device = *destination.device;
  auto last_use = device.is_gpu() ? std::make_unique<Fence>(device) : nullptr;
  workspaces_.push_back({destination, std::move(workspace), std::move(last_use)});
  workspace_bytes += workspaces_.back().workspace->size;
}

void Lane::retire(Kept& kept, Janitor& janitor) {
  workspace_bytes -= kept.workspace->size;
  if (kept.last_use) janitor.retire(std::move(kept.workspace), std::move(kept.last_use));
  kept.workspace = nullptr;
}

void Lane::retire_workspace(const Destination& destination, Janitor& janitor) {
  const auto found = std::ranges::find(workspaces_, destination, &Kept::destination);
  if (found == workspaces_.end()) return;
  retire(*found, janitor);
  workspaces_.erase(found);
}

void Lane::retire_idle_workspaces(std::chrono::milliseconds idle_time, Janitor& janitor) {
  const auto now = std::chrono::steady_clock::now();
  for (Kept& kept : workspaces_) {
    if (std::exchange(kept.used, false)) kept.idle_since = now;
    if (now - kept.idle_since >= idle_time) retire(kept, janitor);
  }
  std::erase_if(workspaces_, [](const Kept& kept) { return kept.workspace == nullptr; });
}

std::weak_ptr<GraphHold>& Lane::graph_hold(uint64_t capture_id, Stream stream) {
  for (Captured& captured : captures_) {
    if (captured.capture_id == capture_id && captured.stream == stream) return captured.hold;
  }
  if (captures_.size() == kRememberedCaptures) captures_.erase(captures_.begin());
  return captures_.emplace_back(Captured{capture_id, stream}).hold;
}

void Lane::close(Janitor& janitor) {
  if (is_lost) return;
  retire_idle_workspaces({}, janitor);
  last_ = nullptr;
  calls_.clear();
  plans_ = {};
  captures_ = {};
  registry_ = nullptr;
  is_closed = true;
}

Lanes::Lanes()
    : id_(++next_lanes_id),
      fork_hook_(process::Hook::Event::kInForkedChild, [this] { after_fork(); }) {}

constinit thread_local Lanes::Recent Lanes::recent_{};

EnteredLane Lanes::enter_another() {
  if (own_lanes == nullptr) {
    own_lanes = new std::vector<OwnLane>;
    process::at_thread_end([lanes = own_lanes] {
      recent_ = {};
      own_lanes = nullptr;
      for (const OwnLane& own : *lanes) own.lane->has_thread = false;
      delete lanes;
    });
  }
  const auto own = std::ranges::find_if(*own_lanes, [&](const OwnLane& candidate) {
    return candidate.lanes_id == id_ && candidate.lane->try_enter();
  });
  EnteredLane lane = own != own_lanes->end() ? EnteredLane(own->lane.get()) : adopt_or_make();
  recent_ = {id_, lane.get()};
  return lane;
}

EnteredLane Lanes::adopt_or_make() {
  std::erase_if(*own_lanes, [](const OwnLane& own) { return own.lane->is_closed.load(); });

  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(
      lanes_, [](const auto& lane) { return !lane->has_thread && lane->try_enter(); });
  if (found == lanes_.end()) {
    found = lanes_.insert(found, std::make_shared<Lane>());
    static_cast<void>((*found)->try_enter());
  }
  EnteredLane entered(found->get());
  own_lanes->push_back({id_, *found});
  entered->has_thread = true;
  return entered;
}

std::vector<std::shared_ptr<Lane>> Lanes::all() const {
  const std::scoped_lock lock(mutex_);
  return lanes_;
}

uint64_t Lanes::stuck_bytes(const Lane& current) const {
  uint64_t bytes = 0;
  for (const auto& lane : all()) {
    const bool in_outer_call = lane.get() != &current && is_own(*lane) && lane->is_entered();
    if (lane->is_lost || in_outer_call) bytes += lane->workspace_bytes;
  }
  return bytes;
}

void Lanes::after_fork() {
  for (const auto& lane : lanes_) {
    if (lane->is_entered()) lane->is_lost = true;
    if (!is_own(*lane)) lane->has_thread = false;
    lane->wants_tidying = true;  // which restarts the janitor
  }
}

}  // namespace aicf::core
