// Compiled kernels, a file each. A file appears whole, by a rename, and carries a checksum, so that
// processes share the folder without locks and a damaged entry is only a miss.
#pragma once

#include "compiler.hpp"

namespace aicf::jit {

class DiskCache {
 public:
  /// With an empty folder or a limit of 0 it holds nothing.
  DiskCache(Path folder, uint64_t limit_bytes);

  [[nodiscard]] std::optional<Binary> find(const std::string& key) const;
  /// Makes room by removing what was used longest ago. Throws the reason if it cannot write.
  void store(const std::string& key, const Binary& binary) const;

 private:
  void trim() const;

  Path folder_;
  uint64_t limit_bytes_;
};

}  // namespace aicf::jit
