// The author's loop: each plugin that changes is loaded, checked and raced.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "harness/watch/judge.hpp"

namespace aicf::harness {

struct WatchOptions {
  /// Its manifest, extra files and device hold for the races too.
  CheckOptions check{};
  TimerOptions timer{};
  /// The problems to race on. If there are none, each variant runs one of its samples.
  std::function<std::vector<core::Problem>(const core::Registry&, const core::Device&)> problems;
};

/// Hears of each step. A round begins with `watching` and ends with `idle`.
class WatchListener {
 public:
  virtual ~WatchListener() = default;
  /// The files and folders whose change would begin another round.
  virtual void watching(std::span<const std::string> paths) = 0;
  /// A plugin's code is about to run in this process, where it may crash or hang.
  virtual void risking(const std::string& doing) = 0;
  /// Child processes do this, under time limits of their own.
  virtual void checking(const Change& change) = 0;
  virtual void checked(const Change& change, const CheckReport& report) = 0;
  virtual void raced(const Change& change, const Challenge& challenge) = 0;
  /// What kept a plugin from a verdict, or from a race.
  virtual void failed(const std::string& message) = 0;
  virtual void note(const std::string& message) = 0;
  virtual void idle() = 0;
};

/// Never returns. Throws INVALID_ARGUMENT for options that are bad from the start, and DeviceLost.
[[noreturn]] void watch(const WatchOptions& options, WatchListener& listener);

/// Remembers how some files are now. Folders among the paths do not count.
class FileMarks {
 public:
  FileMarks() = default;
  explicit FileMarks(std::span<const std::string> paths);
  [[nodiscard]] bool changed() const;
  void wait_for_change() const;

 private:
  std::map<std::string, uint64_t> marks_;
};

}  // namespace aicf::harness
