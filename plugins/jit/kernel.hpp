// One variant's code: compiled when first needed, once for each dtype and architecture.
#pragma once

#include <atomic>

#include "disk_cache.hpp"
#include "linkage.hpp"

namespace aicf::jit {

/// What all the kernels of an instance share.
struct Toolchain {
  const AicfHost& host;
  Compiler compiler;
  DiskCache cache;
  std::atomic<bool> warned_of_cache = false;

  void log(AicfLogLevel level, const std::string& text) const {
    host.log(host.self, level, text.c_str());
  }
};

/// What the variants of one description share.
struct Family {
  Description description;
  Sources sources;
  mutable std::atomic<bool> has_complained = false;
};

class Kernel {
 public:
  Kernel(std::shared_ptr<Toolchain> toolchain, std::shared_ptr<const Family> family,
         Configuration configuration);

  [[nodiscard]] const Description& description() const { return family_->description; }
  [[nodiscard]] const Configuration& configuration() const { return configuration_; }
  [[nodiscard]] std::string fingerprint() const;

  /// As `link`. It also logs a mistake or doubts, once for all variants of the description.
  [[nodiscard]] Linkage link_to(const AicfOpDesc& op) const;

  /// Why it cannot run on such a GPU whatever the problem, or "".
  [[nodiscard]] std::string objection(int32_t capability) const;

  /// Throws the compiler's messages, which it remembers: a failure is not tried again.
  [[nodiscard]] const Binary& binary(AicfDtype dtype, int32_t capability) const;

  /// Compiles for every dtype now, logs what fails, and from then on objects to such a GPU.
  void precompile(int32_t capability);

 private:
  [[nodiscard]] Binary build(AicfDtype dtype, int32_t capability) const;

  std::shared_ptr<Toolchain> toolchain_;
  std::shared_ptr<const Family> family_;
  Configuration configuration_;
  std::map<int32_t, std::string> precompile_errors_;

  struct Outcome {
    Binary binary;
    std::string error;
  };
  mutable std::mutex mutex_;
  mutable std::map<std::pair<AicfDtype, int32_t>, Outcome> outcomes_;
};

}  // namespace aicf::jit
