// Has child processes open libraries and check variants, unless a verdict is remembered. See
// docs/reference/gate.md.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/gate/request.hpp"
#include "core/model/variant.hpp"
#include "core/store/verdict_store.hpp"
#include "loader/admission.hpp"

namespace aicf::core {

/// Serves one task, on one thread. The manifest and the store outlive it.
class Gate final : public loader::Admission {
 public:
  /// Which variants are checked as they are loaded. The others wait until they are first chosen.
  enum class Eagerness { kNone, kDevicesInUse, kAllDevices };

  struct Settings {
    loader::GateLevel level = loader::GateLevel::kLoad;
    Eagerness eagerness = Eagerness::kNone;
    std::string cache_folder{};
    std::vector<std::string> plugin_files{};  // those that the caller named
    Log log{};
    std::function<bool()> cancelled{};  // asked while a child runs
  };

  Gate(const loader::Manifest& manifest, VerdictStore& store, Settings settings);

  void admit_library(const loader::LibraryFile& file, const loader::Candidate& candidate) override;
  void admit_instance(loader::Plugin& plugin, const loader::Plugin* serving) override;

  /// The whole check of a variant, under this key, which has been chosen for this problem.
  [[nodiscard]] GateVerdict check(const GateVerdict& key, const LoadedVariant& variant,
                                  const Problem& problem);

  /// For a child that is to start this very build as the host did.
  [[nodiscard]] GateRequest request_for(GateTask task, const loader::Plugin& plugin,
                                        const Device& device) const;

 private:
  [[nodiscard]] GateRequest request_for(GateTask task, const std::string& original,
                                        const std::string& file_to_open) const;
  [[nodiscard]] GateVerdict verdict_on_library(const loader::LibraryFile& file,
                                               const loader::Candidate& candidate);
  /// Stops at a verdict that `settles` the plugin's fate.
  [[nodiscard]] std::vector<GateVerdict> run_check(
      GateRequest request, std::span<const GateVerdict> keys,
      const std::function<bool(const GateVerdict&)>& settles);

  const loader::Manifest* manifest_;
  VerdictStore* store_;
  Settings settings_;
};

/// The sample from which a child makes the same problem, with data of its own.
std::string sample_of(const Problem& problem);

}  // namespace aicf::core
