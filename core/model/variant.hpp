// One loaded variant: whether it fits a problem, and running it there with nothing in between.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/launcher.hpp"
#include "core/model/problem.hpp"
#include "loader/manifest.hpp"
#include "loader/plugin.hpp"

namespace aicf::core {

/// A priority, or else the reason in plain words.
struct Fit {
  AicfPriority priority = AICF_UNSUPPORTED;
  std::string reason{};

  explicit operator bool() const { return priority > AICF_UNSUPPORTED; }
};

/// Always owned by a shared_ptr. It keeps its plugin loaded.
class LoadedVariant : public std::enable_shared_from_this<LoadedVariant> {
 public:
  LoadedVariant(std::shared_ptr<const loader::Plugin> plugin, const loader::VariantCopy& loaded,
                const loader::VariantSettings& settings = {});

  [[nodiscard]] const std::string& id() const { return loaded_->id; }
  [[nodiscard]] const KernelVariant& descriptor() const { return loaded_->descriptor; }
  [[nodiscard]] const loader::Plugin& plugin() const { return *plugin_; }
  [[nodiscard]] const loader::VariantSettings& settings() const { return settings_; }
  [[nodiscard]] uint32_t tactic() const { return loaded_->tactic; }
  [[nodiscard]] Launcher launcher() const { return {descriptor(), id()}; }
  [[nodiscard]] bool has_flag(uint32_t flag) const { return (descriptor().flags & flag) != 0; }
  /// False if it computes in less precision than ops promise, and so must be forced or pinned.
  [[nodiscard]] bool is_precise() const { return descriptor().precision <= AICF_PRECISION_TF32; }

  /// Its `understands`, a word for each value: "bias", "activation=relu", "format=3".
  [[nodiscard]] const std::vector<std::string>& understood() const { return understood_; }

  /// Why it can run nothing on this machine: there is no GPU for it, the driver is too old for its
  /// plugin, or that lacks a library. Empty if it can.
  [[nodiscard]] std::string unavailable_reason() const;

  /// Why the host leaves it out of a problem unasked: another op version or kind of device, an old
  /// driver, something that it does not understand, or an in-place call. Empty if there is no such
  /// reason.
  [[nodiscard]] std::string host_objection(const Problem& problem) const;

  /// The host's rules, and then `supported`. It is blind to the manifest and to `is_precise`.
  [[nodiscard]] Fit fit(const Problem& problem) const;
  /// The same with a frame of that problem, which saves making one and may carry flags.
  [[nodiscard]] Fit fit(const Problem& problem, CallFrame& frame) const;

 private:
  friend class Prepared;

  [[nodiscard]] bool understands(const std::string& word) const;
  [[nodiscard]] std::string first_unknown_word(const Problem& problem) const;

  std::shared_ptr<const loader::Plugin> plugin_;
  const loader::VariantCopy* loaded_;
  loader::VariantSettings settings_;
  int cuda_major_;  // of its plugin's runtime, or 0
  std::vector<std::string> understood_;
};

/// A variant's state for one problem that it fits. The destructor calls `release` at once, so the
/// owner first waits for the work that used it.
class Prepared {
 public:
  /// Runs `prepare` and `query_workspace` with the device current. Throws with the variant's own
  /// message: NOT_IMPLEMENTED if it declines the problem, else its INVALID_ARGUMENT, or ERROR.
  Prepared(const LoadedVariant& variant, const Problem& problem, uint32_t call_flags = 0);
  ~Prepared();
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;

  [[nodiscard]] const LoadedVariant& variant() const { return *variant_; }
  [[nodiscard]] void* state() const { return state_; }
  [[nodiscard]] uint64_t workspace_size() const { return workspace_size_; }
  /// Whether `release` is free to run at any time, since it needs no GPU and frees little.
  [[nodiscard]] bool is_light() const {
    return state_ == nullptr || variant_->has_flag(AICF_VARIANT_HOST_STATE);
  }
  /// Device::context_id when it was made. It must not be launched under any other.
  [[nodiscard]] uint64_t context_id() const { return context_id_; }

  /// Sets call.state and launches. The caller has made the device current, and has set the data
  /// pointers, workspace and stream. Throws ERROR with the variant's id and message.
  void launch(AicfCall& call) const;

 private:
  void* state_ = nullptr;
  uint64_t workspace_size_ = 0;
  uint64_t context_id_ = 0;
  std::shared_ptr<const LoadedVariant> variant_;
  const Device* device_;
};

}  // namespace aicf::core
