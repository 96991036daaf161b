// AICF_RECORD: the problems that a program dispatches, with counts, as a workload file.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "core/model/log.hpp"
#include "core/model/problem.hpp"
#include "platform/locked_file.hpp"
#include "platform/process.hpp"

namespace aicf::core {

/// A process may end at any moment, so a new problem is noted in the file at once. Calls are
/// counted in memory that forked processes share, and whichever of them flushes next writes them
/// all.
class Recorder {
 public:
  /// The most problems that a process records, and that it lets the file grow to.
  static constexpr size_t kMaxProblems = 10000;

  class Tally {
   public:
    void count_call() { unwritten_calls_.fetch_add(1, std::memory_order_relaxed); }

   private:
    friend class Recorder;
    std::atomic<int64_t> unwritten_calls_;
    std::atomic<uint64_t> key_hash_;  // set last
    uint64_t family_hash_;
    uint64_t bucket_hash_;
    uint64_t sizes_hash_;
    size_t text_offset_;
    size_t text_size_;
  };

  Recorder(const std::string& path, Log log);
  ~Recorder() { flush(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Without the alignment beyond 16 bytes, which comes by chance and would make one problem many.
  static formats::ProblemSpec spec_to_record(const Problem& problem);

  /// Its own, or that of a nearby batch size. Null if there is no room for another problem. It
  /// waits for no other thread or process.
  std::shared_ptr<Tally> tally_of(const Problem& problem);

  /// Writes the calls counted since the last time. A failure costs one warning in all.
  void flush() noexcept;
  /// The same, unless the file is locked, or that would spend more than a tenth of the time on it.
  void flush_if_cheap() noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  struct Tallies;

  Tally* add_tally(const std::string& text);
  void write_calls(platform::LockedFile::Mode mode);
  void warn_if_fails(const std::function<void()>& action) noexcept;
  void warn_of_limit();

  std::string path_;
  Log log_;
  std::shared_ptr<Tallies> tallies_;
  std::atomic<bool> warned_of_limit_ = false;
  std::atomic<bool> warned_of_failure_ = false;
  std::atomic<Clock::time_point> next_cheap_flush_{};
  platform::Hook exit_hook_;
};

}  // namespace aicf::core
