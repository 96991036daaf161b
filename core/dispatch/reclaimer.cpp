#include "core/dispatch/reclaimer.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <thread>
#include <utility>

#include "core/model/deferred.hpp"

namespace aicf::core {
namespace {

/// The reclaimer for which this thread is about to collect, or is collecting. What the thread
/// retires meanwhile needs no other thread, and it must not wait for its own turn.
thread_local const Reclaimer* collecting_for = nullptr;

}  // namespace

Reclaimer::Reclaimer(std::chrono::milliseconds tick, std::function<bool()> chore)
    : tick_(std::max(tick, std::chrono::milliseconds(1))), chore_(std::move(chore)) {}

void Reclaimer::retire(std::shared_ptr<const void> object,
                       std::unique_ptr<Fence> last_use) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    backlog_.push_back({std::move(object), std::move(last_use)});
  }
  wake();
}

void Reclaimer::wake() noexcept {
  if (collecting_for == this || (woken_ && thread_generation_ == platform::generation())) return;
  {
    const std::scoped_lock lock(mutex_);
    woken_ = true;
    if (thread_generation_.exchange(platform::generation()) == platform::generation()) return;
  }
  const auto start = [&] { std::thread([self = shared_from_this()] { self->work(); }).detach(); };
  if (base::guarded(nullptr, 0, start) == AICF_OK) return;
  const std::scoped_lock lock(mutex_);
  thread_generation_ = 0;  // the next `wake` tries again
}

void Reclaimer::work() {
  while (true) {
    std::this_thread::sleep_for(tick_);
    const platform::ExitDelay delay;
    if (platform::is_exiting()) return platform::abandon(new auto(shared_from_this()));
    woken_ = false;
    const bool chore_goes_on = do_chore();
    collect();

    const std::scoped_lock lock(mutex_);
    if (chore_goes_on || woken_ || !backlog_.empty()) continue;
    thread_generation_ = 0;
    return;
  }
}

bool Reclaimer::do_chore() {
  const std::scoped_lock turn(chore_turn_);
  bool goes_on = !closed_;
  if (goes_on) base::guarded(nullptr, 0, [&] { goes_on = chore_(); });
  return goes_on;
}

void Reclaimer::collect(Unfinished unfinished) noexcept {
  if (collecting_for == this || platform::is_exiting()) return;
  const std::scoped_lock turn(collect_turn_);
  const Reclaimer* outer = std::exchange(collecting_for, this);
  collect_batch(unfinished);
  collect_batch(unfinished);  // what the graphs in the first one held
  collecting_for = outer;
  if (backlog_size() != 0) wake();
}

void Reclaimer::collect_batch(Unfinished unfinished) {
  std::vector<Retired> batch;
  {
    const std::scoped_lock lock(mutex_);
    batch.swap(backlog_);
  }
  for (Retired& retired : batch) {
    if (retired.last_use == nullptr) continue;
    if (unfinished == Unfinished::kAwait) {
      retired.last_use->wait();
    } else if (!retired.last_use->has_passed()) {
      const std::scoped_lock lock(mutex_);
      backlog_.push_back(std::move(retired));
    }
  }
}

void Reclaimer::collect_if_behind() noexcept {
  if (backlog_size() >= kMaxBacklog) collect();
}

void Reclaimer::close(const std::function<void()>& let_go) noexcept {
  {
    const std::scoped_lock turn(chore_turn_);
    closed_ = true;
  }
  const Reclaimer* outer = std::exchange(collecting_for, this);
  base::guarded(nullptr, 0, let_go);
  collecting_for = outer;
  collect(Unfinished::kAwait);
}

void Reclaimer::leave_nothing_behind() noexcept {
  collect(Unfinished::kAwait);
  frees_deferred ? deferred::free_all() : deferred::free_if_too_many(deferred::Kind::kOther);
}

size_t Reclaimer::backlog_size() const {
  const std::scoped_lock lock(mutex_);
  return backlog_.size();
}

}  // namespace aicf::core
