// Where a symbolic link leads.
#pragma once

#include <filesystem>
#include <vector>

namespace aicf::platform {

/// The path, and each that a link then leads to. The last is the file, which need not exist.
inline std::vector<std::filesystem::path> links_from(const std::filesystem::path& path) {
  constexpr size_t kMaxLinks = 40;
  std::vector<std::filesystem::path> steps{path};
  std::error_code error;
  while (steps.size() <= kMaxLinks && is_symlink(steps.back(), error)) {
    steps.push_back(steps.back().parent_path() / read_symlink(steps.back(), error));
  }
  return steps;
}

}  // namespace aicf::platform
