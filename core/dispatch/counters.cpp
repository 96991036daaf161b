#include "core/dispatch/counters.hpp"

namespace aicf::core {

Counters::Share::Share(Counters& counters, std::string_view variant_id) : counters_(&counters) {
  const std::scoped_lock lock(counters.mutex_);
  entry_ = &counters.entries_[std::string(variant_id)];
  entry_->shares.insert(this);
}

Counters::Share::~Share() {
  const std::scoped_lock lock(counters_->mutex_);
  add_to(entry_->ended);
  entry_->shares.erase(this);
}

void Counters::Share::add_to(CallCounts& sum) const {
  sum.failures += failures_;
  sum.calls += calls_;
}

CallCounts Counters::of(std::string_view variant_id) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(variant_id);
  if (found == entries_.end()) return {};
  CallCounts sum = found->second.ended;
  for (const Share* share : found->second.shares) share->add_to(sum);
  return sum;
}

}  // namespace aicf::core
