// Keeps plugins that crash, hang or compute wrongly out of the process. See docs/trust.md.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/gate/request.hpp"
#include "core/gate/verdict_store.hpp"
#include "loader/gate.hpp"

namespace aicf::core {

/// Serves one load, on one thread. The manifest outlives it.
class Gate final : public loader::Gate {
 public:
  struct Settings {
    loader::GateLevel level = loader::GateLevel::kLoad;
    std::string cache_folder{};
    std::vector<std::string> plugin_files{};  // those that the caller named
    Log log{};
    std::function<bool()> cancelled{};  // asked while a child runs
  };

  Gate(const loader::Manifest& manifest, Settings settings);

  void admit_library(const loader::LibraryFile& file, const loader::Candidate& candidate) override;
  void admit_instance(const loader::LibraryFile& file, loader::Plugin& plugin,
                      const loader::Plugin* serving) override;

  /// What is remembered against the variants of a plugin that was loaded without the quick check.
  /// No child is started.
  [[nodiscard]] std::vector<loader::QuarantinedVariant> objections_to(const loader::Plugin& plugin);

 private:
  [[nodiscard]] GateRequest request_for(const loader::LibraryFile& file) const;
  [[nodiscard]] uint64_t hash_of(const loader::LibraryFile& file);
  /// Those that this checker gave at a level, and that the time limit does not put in doubt.
  [[nodiscard]] std::vector<GateVerdict> remembered(uint64_t content_hash, loader::GateLevel level);
  void remember(const loader::LibraryFile& file, std::span<const GateVerdict> verdicts);
  [[nodiscard]] GateVerdict verdict_on_library(const loader::LibraryFile& file,
                                               const loader::Candidate& candidate);
  /// Checks variants of one device, and stops at a verdict that `settles` the plugin's fate.
  [[nodiscard]] std::vector<GateVerdict> check(
      const loader::LibraryFile& file, const loader::Plugin& plugin,
      std::span<const GateVerdict> keys, const std::function<bool(const GateVerdict&)>& settles);

  const loader::Manifest* manifest_;
  Settings settings_;
  VerdictStore store_;
};

}  // namespace aicf::core
