// How often each variant was launched, counted so that no two threads write to one place.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>

#include "platform/process.hpp"

namespace aicf::core {

struct CallCounts {
  uint64_t calls = 0;
  uint64_t failures = 0;  // those of the calls whose launch failed
};

/// One context's counts, by variant id, so that they run on when a plugin is replaced.
class Counters {
  struct Entry;

 public:
  /// A part of one variant's counts, to which one thread at a time adds.
  class Share {
   public:
    /// The counters must outlive it.
    Share(Counters& counters, std::string_view variant_id);
    ~Share();
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    void count_call() { add_one(calls_); }
    void count_failure() { add_one(failures_); }

   private:
    friend Counters;

    static void add_one(std::atomic<uint64_t>& count) {
      count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    }
    void add_to(CallCounts& sum) const;

    std::atomic<uint64_t> calls_ = 0;
    std::atomic<uint64_t> failures_ = 0;
    Counters* counters_;
    Entry* entry_;
  };

  [[nodiscard]] CallCounts of(std::string_view variant_id) const;

 private:
  struct Entry {
    CallCounts ended;
    std::unordered_set<const Share*> shares;
  };

  mutable platform::Mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace aicf::core
