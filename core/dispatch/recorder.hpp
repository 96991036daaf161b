// AICF_RECORD: the problems that a program dispatches, with counts, as a workload file.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/log.hpp"
#include "core/platform/process.hpp"
#include "core/problem.hpp"
#include "formats/workload.hpp"

namespace aicf::core {

/// Adds to an earlier record, so that any number of processes and runs can share one. It changes no
/// other file.
class Recorder {
 public:
  /// The most problems that a process records, and that it lets the file grow to.
  static constexpr size_t kMaxProblems = 10000;

  class Tally {
   public:
    explicit Tally(formats::ProblemSpec problem) : problem_(std::move(problem)) {}
    void count_call() { unwritten_calls_.fetch_add(1, std::memory_order_relaxed); }

   private:
    friend class Recorder;
    formats::ProblemSpec problem_;
    std::atomic<int64_t> unwritten_calls_ = 0;
  };

  Recorder(const std::string& path, Log log);
  ~Recorder() { flush(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// Null if there is no room for another problem.
  std::shared_ptr<Tally> tally_of(const Problem& problem);

  /// Writes the calls counted since the last time. A failure costs one warning in all.
  void flush() noexcept;
  /// The same, unless that would spend more than a tenth of the time on flushing.
  void flush_if_cheap() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<formats::WorkloadCase> take_unwritten();
  void merge_into_file(const std::vector<formats::WorkloadCase>& cases);
  void warn_of_limit();

  std::string path_;
  Log log_;
  std::atomic<bool> warned_of_limit_ = false;
  std::atomic<bool> warned_of_failure_ = false;
  std::atomic<Clock::time_point> next_cheap_flush_{};
  process::Mutex mutex_;
  std::vector<std::shared_ptr<Tally>> tallies_;  // in the order of their first calls
  std::unordered_map<std::string, size_t> tally_by_key_;
  process::Hook fork_hook_;
  process::Hook exit_hook_;
};

}  // namespace aicf::core
