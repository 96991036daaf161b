// A live context over a folder in which builds of the plugin "swap" come and go.
#pragma once

#include <doctest/doctest.h>

#include <aicf/aicf.hpp>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "support/messages.hpp"
#include "support/scratch.hpp"

namespace aicf::test {

/// First inputs at which the fixture's launch logs, and fails.
constexpr float kLoud = 12345;
constexpr float kFatal = 54321;

/// The bytes of one of the libraries that CMakeLists.txt builds, such as "plus".
std::string build_file(const std::string& kind);

/// Which build turned negative inputs into these results: "plus", "minus", or else "neither".
std::string build_that_gave(std::span<const float> results);

/// Whether a condition comes to hold. The wait is far longer than it should ever take.
bool eventually(const std::function<bool()>& condition);

/// What this process holds.
struct Usage {
  int64_t heap_bytes;
  int64_t mappings;
  int64_t descriptors;
  int64_t builds;  // of the plugin, that are loaded

  static Usage now();
};

class LiveRig : public Scratch {
 public:
  explicit LiveRig(const std::string& first_build = "plus");

  /// Writes the manifest. `more` follows the lines that search plugins/ alone and set the gate.
  void manifest(const std::string& more = "") const;
  /// Opens a file for writing in place.
  [[nodiscard]] std::ofstream open(const std::string& name,
                                   std::ios::openmode mode = std::ios::trunc) const;
  /// Overwrites the plugin's file in place, as cp does.
  void overwrite(std::string_view bytes) const;
  void install(const std::string& kind) const { overwrite(build_file(kind)); }

  void start() { context.emplace(options); }
  /// The status and message of a reload, as "1: the reason"; empty if it succeeds.
  [[nodiscard]] std::string try_reload() const;

  /// The build that served a call of up to 128 elements on the CPU, or the call's error.
  [[nodiscard]] std::string serving(int64_t length = 64, float first = -1,
                                    const char* variant = nullptr) const;

  /// How many messages have contained this text.
  [[nodiscard]] int logged(std::string_view part) const;

  std::string gate = "off";
  ContextOptions options;
  /// Sees each message first, on the thread that logs it. Set it before `start`.
  std::function<void(std::string_view)> on_log;
  bool keeps_messages = true;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> messages_;

 public:
  std::optional<Context> context;
};

/// Threads that call without pause, and check each result against what the test has swapped in.
class Load {
 public:
  /// `call` is given its thread's number, and returns the build that served.
  Load(int threads, const std::string& serving, std::function<std::string(int)> call);
  /// Checks that no call failed, mixed two builds or got an outdated one.
  ~Load();
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;

  /// Either build may serve while `change` runs, and `build` alone after it. It returns when some
  /// call has been held to that.
  void swap_to(const std::string& build, const std::function<void()>& change);
  void wait_for_a_checked_call();

 private:
  void work(int thread);

  std::function<std::string(int)> call_;
  std::atomic<uint64_t> phase_;  // four times the number of changes, plus what may serve
  std::atomic<uint64_t> checked_phase_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::string> faults_;  // each thread's first
  std::vector<int64_t> checked_calls_;
  std::vector<std::thread> threads_;
};

}  // namespace aicf::test
