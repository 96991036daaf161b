// What the whole process shares by name, for as long as someone owns it.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "loader/linker.hpp"

namespace aicf::loader {

template <class Value>
class WeakTable {
 public:
  static WeakTable& instance() {
    static WeakTable& table = *new WeakTable;  // still there during exit
    return table;
  }

  /// Null if there is none.
  std::shared_ptr<const Value> find(const std::string& name) {
    const os::ForkDelay delay;
    const std::scoped_lock lock(mutex_);
    const auto entry = values_.find(name);
    return entry == values_.end() ? nullptr : entry->second.lock();
  }

  void add(const std::string& name, const std::shared_ptr<const Value>& value) {
    const os::ForkDelay delay;
    const std::scoped_lock lock(mutex_);
    std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
    values_.insert_or_assign(name, value);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Value>> values_;
};

}  // namespace aicf::loader
