#include "core/dispatch/outgoing.hpp"

#include <algorithm>

namespace aicf::core {

void OutgoingPlugins::add(const Registry& last, const Registry& next) {
  const std::scoped_lock lock(mutex_);
  for (const auto& plugin : last.plugins()) {
    if (std::ranges::find(next.plugins(), plugin) == next.plugins().end()) {
      plugins_.push_back(plugin);
    }
  }
}

void OutgoingPlugins::end_unused() {
  if (platform::is_exiting()) return;
  std::vector<std::shared_ptr<const loader::Plugin>> unused;  // they end once the lock is free
  const std::scoped_lock lock(mutex_);
  for (auto& plugin : plugins_) {
    if (plugin.use_count() == 1) unused.push_back(std::move(plugin));
  }
  std::erase(plugins_, nullptr);
}

void OutgoingPlugins::clear() {
  std::vector<std::shared_ptr<const loader::Plugin>> all;  // they end once the lock is free
  const std::scoped_lock lock(mutex_);
  all.swap(plugins_);
}

size_t OutgoingPlugins::size() const {
  const std::scoped_lock lock(mutex_);
  return plugins_.size();
}

}  // namespace aicf::core
