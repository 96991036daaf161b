// Whether a variant may serve a problem: the rules of docs/reference/gate.md, for one context.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/gate/client.hpp"
#include "core/gate/coverage.hpp"
#include "core/gate/gate.hpp"
#include "platform/process.hpp"
#include "platform/ticker.hpp"

namespace aicf::core {

/// Every function may be called from several threads at once.
class Trust {
 public:
  struct Settings {
    std::string cache_folder{};
    std::vector<std::string> plugin_files{};
    std::optional<loader::GateLevel> level{};  // outranks the manifest's
    bool live = false;
    Log log{};
    std::function<void()> on_new_bars{};  // called when there may be some, on any thread
  };

  struct Objection {
    std::string reason;  // follows the variant's id
    bool is_bar;         // or else no verdict could be had
  };

  explicit Trust(Settings settings);

  [[nodiscard]] loader::GateLevel level_under(const loader::Manifest& manifest) const;
  /// The gate for a load of plugins under this manifest, which must outlive it.
  [[nodiscard]] Gate gate_for_load(const loader::Manifest& manifest, bool is_reload);

  /// What is known against a variant. It starts no child.
  [[nodiscard]] std::optional<Objection> bar_on(const loader::Manifest& manifest,
                                                const LoadedVariant& variant, const Device& device);
  /// The same, after waiting for whatever proof is still due.
  [[nodiscard]] std::optional<Objection> examine(const loader::Manifest& manifest,
                                                 const LoadedVariant& variant,
                                                 const Problem& problem, uint32_t call_flags);
  void bar(const LoadedVariant& variant, const Problem& problem, const std::string& reason);

  void resume_after_fork();
  /// Ends the gate's children, now and from now on.
  void close() { closing_ = true; }
  [[nodiscard]] bool is_cancelled() const { return closing_ || platform::is_exiting(); }

 private:
  using Clock = std::chrono::steady_clock;

  /// A build of a variant on a model of device.
  struct Record {
    GateVerdict key;
    platform::SlowLock turn;  // of those who prove it, and guards the next three
    std::optional<GateVerdict> check{};
    std::string trouble{};  // why no child could decide, which holds until `retry_at`
    Clock::time_point retry_at{};
  };

  /// Verifies a build of a plugin on a device, problem after problem. A wrong kernel cannot harm
  /// the host from there, nor can the work disturb its streams and captures.
  struct Verifier {
    platform::SlowLock turn;
    WorkerProcess worker = make_gate_worker();
    std::atomic<Clock::time_point> needed_until{};
  };

  [[nodiscard]] Gate gate(const loader::Manifest& manifest, Gate::Eagerness eagerness);
  [[nodiscard]] Record& record_of(const LoadedVariant& variant, const Device& device);
  [[nodiscard]] bool is_verified(const Verification& verification);
  [[nodiscard]] GateVerdict prove(const loader::Manifest& manifest, Record& record,
                                  const LoadedVariant& variant, const Problem& problem,
                                  uint32_t call_flags);
  [[nodiscard]] GateVerdict verify(const loader::Manifest& manifest, Record& record,
                                   const LoadedVariant& variant, const Problem& problem,
                                   uint32_t call_flags, Verification verification);
  void keep_watch();
  void take_up_new_bars();
  void stop_idle_verifiers();

  Settings settings_;
  VerdictStore store_;
  std::atomic<bool> closing_ = false;
  std::atomic<uint64_t> bars_digest_ = 0;

  platform::Mutex mutex_;  // guards these maps, whose entries stay for good
  std::map<std::string, Record> records_;
  std::map<std::string, Verifier> verifiers_;
  std::map<uint64_t, VerifiedFamily> families_;

  platform::Ticker ticker_;  // last, so that its thread ends first
};

}  // namespace aicf::core
